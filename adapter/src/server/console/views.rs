//! `/table` and `/picture`: what an editor's lane watch shows, as text.

use lanescope_engine::target::Dim3;

use super::lanes::expressions;
use super::table::table as layout;
use super::{Call, Result, Server};
use crate::server::custom::lane_watch::{LaneWatchArguments, Row, WatchScope};
use crate::server::custom::picture::PictureArguments;
use crate::server::custom::{Reading, Special};

const ROWS_SHOWN: i64 = 64;
const PICTURE_SIDE: usize = 64;
const SHADES: &[u8] = b".:-=+*#%@";

/// Takes the `key=value` words that come before the expressions. A value may be in double quotes.
fn options<'a>(mut text: &'a str, keys: &[&str]) -> (Vec<(&'a str, &'a str)>, &'a str) {
    let mut found = Vec::new();
    while let Some((key, rest)) =
        text.split_once('=').filter(|(key, rest)| keys.contains(key) && !rest.starts_with('='))
    {
        let quoted = rest.strip_prefix('"').and_then(|rest| rest.split_once('"'));
        let (value, rest) = quoted.or_else(|| rest.split_once(' ')).unwrap_or((rest, ""));
        found.push((key, value));
        text = rest.trim_start();
    }
    (found, text)
}

pub fn table(server: &mut Server, call: &Call) -> Result<String> {
    let (options, rest) = options(call.rest, &["scope", "sort", "start", "csv"]);
    let mut watch = LaneWatchArguments {
        expressions: expressions(rest)?.iter().map(ToString::to_string).collect(),
        frame_id: call.frame_id,
        count: Some(ROWS_SHOWN),
        hex: call.format.hex,
        ..Default::default()
    };
    let mut file = None;
    for option in options {
        match option {
            ("scope", "wave") => watch.scope = WatchScope::Wave,
            ("scope", "group") => watch.scope = WatchScope::Group,
            ("scope", "resident") => watch.scope = WatchScope::Resident,
            ("sort", column) => {
                let number: isize = column.parse().map_err(|_| call.usage())?;
                watch.sort = Some(number.unsigned_abs().checked_sub(1).ok_or_else(|| call.usage())?);
                watch.descending = number < 0;
            }
            ("start", row) => watch.start = Some(row.parse::<u32>().map_err(|_| call.usage())?.into()),
            ("csv", path) => file = Some(path),
            _ => return Err(call.usage()),
        }
    }
    if watch.expressions.is_empty() {
        return Err(call.usage());
    }
    let table = server.watch_table(&watch)?;
    if let Some(error) = table.columns.iter().find_map(|column| column.error.as_ref()) {
        return Err(error.into());
    }
    if let Some(file) = file {
        return save(server, watch, file);
    }
    let headings = table.columns.iter().map(|column| column.expression.as_str());
    let line = |row: &Row| {
        let [x, y, z] = row.global;
        let values = row.cells.iter().map(|cell| cell.value.clone().unwrap_or_default());
        [Dim3::new(x, y, z).to_string(), row.lane.to_string(), row.state.to_owned()].into_iter().chain(values).collect()
    };
    let text = layout(["global", "lane", "state"].into_iter().chain(headings), table.rows.iter().map(line));
    let end = watch.start.unwrap_or(0) as usize + table.rows.len();
    Ok(if end < table.total {
        format!("{text}\n{} more lanes follow from start={end}.", table.total - end)
    } else {
        text
    })
}

fn save(server: &Server, mut watch: LaneWatchArguments, name: &str) -> Result<String> {
    let (path, mut written) = (super::file::destination(server, name)?, 0);
    super::file::write(server, &path, |append| {
        loop {
            (watch.start, watch.count) = (Some(written as i64), Some(i64::MAX));
            let page = server.watch_table(&watch)?;
            append(page.csv(written == 0).as_bytes())?;
            written += page.rows.len();
            if written >= page.total {
                return Ok(format!("Saved {written} lanes to {}.", path.display()));
            }
        }
    })
}

pub fn picture(server: &mut Server, call: &Call) -> Result<String> {
    let (options, expression) = options(call.rest, &["columns"]);
    if expression.is_empty() {
        return Err(call.usage());
    }
    let columns = options.last().map(|(_, columns)| columns.parse()).transpose().map_err(|_| call.usage())?;
    let arguments =
        PictureArguments { expression: expression.to_owned(), frame_id: call.frame_id, columns, around: None };
    let picture = server.draw(&arguments, PICTURE_SIDE)?;
    let ends = [&picture.min, &picture.max].map(|end| end.clone().unwrap_or_default());
    let [low, high] = ends.each_ref().map(|end| end.number.unwrap_or(0.0));
    let shade = |cell: &Reading| match (cell.number, cell.special) {
        (Some(number), _) => {
            // Halving first keeps the differences finite. With equal ends the part is NaN, which casts to 0.
            let part = (number / 2.0 - low / 2.0) / (high / 2.0 - low / 2.0);
            char::from(SHADES[(part * (SHADES.len() - 1) as f64).round() as usize])
        }
        (_, Some(Special::Nan)) => 'N',
        (_, Some(Special::Infinity)) => 'I',
        _ => '?',
    };
    let lines = picture.cells.chunks(picture.width.max(1)).map(|row| row.iter().map(shade).collect::<String>() + "\n");
    let ([columns, rows], [across, down]) = (picture.size, picture.step);
    let [low, high] = ends.map(|end| end.value.unwrap_or_else(|| "no number".to_owned()));
    Ok(format!(
        "{}{rows} rows of {columns}, {down} by {across} to a mark. From . ({low}) to @ ({high}); {} NaN (N), {} infinite (I).",
        lines.collect::<String>(),
        picture.nan,
        picture.infinite
    ))
}
