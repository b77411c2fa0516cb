//! AMD's code generator makes a constant once for all the lines of a block that use it, even unoptimised, and may
//! label it with a later one of them. A breakpoint there would stop before the lines above it have run.

use crate::lines::Row;

/// In bytes. It is less than any statement takes in unoptimised code.
const MAX_SIZE: u64 = 48;

/// How many pieces of lines later the line's own code is looked for.
const REACH: usize = 1024;

/// Takes the marks of statements off a few instructions that come before an earlier line and long before their own.
pub(super) fn unmark(rows: &mut [Row]) {
    rows.chunk_by_mut(|_, next| !next.ends_prologue).for_each(relabel_start);
    rows.split_inclusive_mut(|row| row.ends_prologue).for_each(unmark_in_function);
}

/// Where such instructions start a function's body, they go to its first line.
fn relabel_start(rows: &mut [Row]) {
    let [own, after, later @ ..] = rows else { return };
    let is_early = own.ends_prologue && own.file == after.file && (1..own.line).contains(&after.line);
    let mut later = later.iter().take(REACH).take_while(|row| !row.is_end);
    if is_early
        && after.address.saturating_sub(own.address) <= MAX_SIZE
        && later.any(|row| row.is_statement && (row.file, row.line) == (own.file, own.line))
    {
        (own.line, after.is_statement) = (after.line, false);
    }
}

fn unmark_in_function(rows: &mut [Row]) {
    let place = |row: &Row| (row.file, row.line);
    let lined: Vec<usize> = (0..rows.len()).filter(|&index| rows[index].line != 0 && !rows[index].is_end).collect();
    let pieces: Vec<&[usize]> = lined.chunk_by(|&a, &b| place(&rows[a]) == place(&rows[b])).collect();
    for (number, window) in pieces.windows(3).enumerate() {
        let [before, own, after] = [0, 1, 2].map(|index| rows[window[index][0]]);
        let end = rows[window[1][window[1].len() - 1] + 1].address;
        let mut later = pieces[number + 3..].iter().take(REACH).map(|piece| &rows[piece[0]]);
        // A loop also goes back to an earlier line, but from the lines before its last.
        let goes_on = before.file != after.file || before.line <= after.line;
        if own.file == after.file
            && own.line > after.line
            && goes_on
            && end.saturating_sub(own.address) <= MAX_SIZE
            && later.any(|row| row.is_statement && place(row) == place(&own))
        {
            let resumed = window[2].iter().filter(|_| place(&before) == place(&after));
            window[1].iter().chain(resumed).for_each(|&index| rows[index].is_statement = false);
        }
    }
}
