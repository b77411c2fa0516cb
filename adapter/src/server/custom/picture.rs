//! `lanescope/picture`: a buffer, or one value in many lanes, as a grid that is small enough to draw.

use std::ops::Range;

use lanescope_engine::eval::{ArrayData, ElementKind, Expression, Format, Spread, parse};
use lanescope_engine::{FrameRef, Thread};
use serde::{Deserialize, Serialize};

use super::{Reading, Special, mask};
use crate::protocol::encode;
use crate::server::progress::Progress;
use crate::server::threads::wave_name;
use crate::server::variables::spread_waves;
use crate::server::{Reply, Result, Server};

const MAX_SIDE: usize = 256;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PictureArguments {
    pub expression: String,
    pub frame_id: Option<i64>,
    pub columns: Option<usize>,
    pub around: Option<[usize; 2]>,
}

/// Pairs are a column and then a row.
#[derive(Default, Serialize)]
pub struct Picture {
    pub size: [usize; 2],
    origin: [usize; 2],
    pub step: [usize; 2],
    pub width: usize,
    height: usize,
    pub cells: Vec<Reading>,
    pub min: Option<Reading>,
    pub max: Option<Reading>,
    pub nan: usize,
    pub infinite: usize,
    waves: Option<Vec<WaveLine>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WaveLine {
    thread_id: i64,
    name: String,
    active: String,
}

/// Elements by their index, row after row.
trait Elements {
    fn number(&self, index: usize) -> Option<f64>;
    fn reading(&self, index: usize) -> Reading;
}

impl Elements for Vec<Reading> {
    fn number(&self, index: usize) -> Option<f64> {
        let special = |special| if special == Special::Nan { f64::NAN } else { f64::INFINITY };
        self.get(index).and_then(|reading| reading.number.or(reading.special.map(special)))
    }

    fn reading(&self, index: usize) -> Reading {
        self.get(index).cloned().unwrap_or_default()
    }
}

struct Buffer(ArrayData);

impl Buffer {
    fn bits(&self, index: usize) -> Option<u64> {
        let bytes = self.0.bytes.chunks_exact(self.0.element_size).nth(index)?;
        Some(bytes.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte)))
    }

    fn signed(&self, bits: u64) -> i64 {
        let unused = 64 - 8 * self.0.element_size;
        (bits << unused) as i64 >> unused
    }
}

impl Elements for Buffer {
    fn number(&self, index: usize) -> Option<f64> {
        let bits = self.bits(index)?;
        Some(match (self.0.kind, self.0.element_size) {
            (ElementKind::Float, 2) => half::f16::from_bits(bits as u16).to_f64(),
            (ElementKind::Float, 4) => f32::from_bits(bits as u32).into(),
            (ElementKind::Float, _) => f64::from_bits(bits),
            (ElementKind::Signed, _) => self.signed(bits) as f64,
            _ => bits as f64,
        })
    }

    fn reading(&self, index: usize) -> Reading {
        let (Some(bits), Some(number)) = (self.bits(index), self.number(index)) else { return Reading::default() };
        let text = match (self.0.kind, self.0.element_size) {
            (ElementKind::Float, 8) => format!("{number:?}"),
            (ElementKind::Float, _) => format!("{:?}", number as f32),
            (ElementKind::Signed, _) => self.signed(bits).to_string(),
            _ => bits.to_string(),
        };
        Reading::new(text.strip_suffix(".0").unwrap_or(&text).to_owned(), Some(number))
    }
}

impl Picture {
    /// A cell that stands for a block shows the block's first NaN or infinity, so that shrinking hides none.
    fn draw(
        elements: &impl Elements,
        size: [usize; 2],
        around: Option<[usize; 2]>,
        side: usize,
        progress: &Progress,
    ) -> Result<Self> {
        let span = |axis: usize| match around {
            Some(centre) => {
                let start = centre[axis].saturating_sub(side / 2).min(size[axis].saturating_sub(side));
                start..size[axis].min(start + side)
            }
            None => 0..size[axis],
        };
        let spans = [span(0), span(1)];
        let step = spans.each_ref().map(|span| span.len().div_ceil(side).max(1));
        let blocks = |axis: usize| {
            let Range { start, end } = spans[axis];
            (start..end).step_by(step[axis]).map(move |first| first..end.min(first + step[axis]))
        };
        let (width, height, origin) = (blocks(0).count(), blocks(1).count(), [spans[0].start, spans[1].start]);
        let mut picture = Self { size, origin, step, width, height, ..Self::default() };
        let (mut least, mut greatest) = (None::<(f64, usize)>, None::<(f64, usize)>);
        for (rows, columns) in blocks(1).flat_map(|rows| blocks(0).map(move |columns| (rows.clone(), columns))) {
            progress.check()?;
            let (first, mut odd) = (rows.start * size[0] + columns.start, None);
            for index in rows.flat_map(|row| columns.clone().map(move |column| row * size[0] + column)) {
                let Some(number) = elements.number(index) else { continue };
                if number.is_finite() {
                    least = least.filter(|(least, _)| *least <= number).or(Some((number, index)));
                    greatest = greatest.filter(|(greatest, _)| *greatest >= number).or(Some((number, index)));
                } else {
                    *if number.is_nan() { &mut picture.nan } else { &mut picture.infinite } += 1;
                    odd.get_or_insert(index);
                }
            }
            picture.cells.push(elements.reading(odd.unwrap_or(first)));
        }
        [picture.min, picture.max] = [least, greatest].map(|end| end.map(|(_, index)| elements.reading(index)));
        Ok(picture)
    }
}

impl Server {
    pub(in crate::server) fn picture(&self, arguments: PictureArguments) -> Reply {
        Ok(encode(self.draw(&arguments, MAX_SIDE)?))
    }

    /// The picture has at most `side` cells each way.
    pub(in crate::server) fn draw(&self, arguments: &PictureArguments, side: usize) -> Result<Picture> {
        let (inspector, at) = (self.session.inspect()?, self.frame(arguments.frame_id)?);
        let expression = parse(&arguments.expression)?;
        if let Some((spread, inner)) = expression.spread() {
            return self.heat_map(at, spread, &inner, arguments.around, side);
        }
        let view = inspector.view(at.focus.thread)?;
        let array = view.array(&inspector.evaluate(at, &expression)?, &|| self.progress.must_end())?;
        let is_real = !matches!(array.kind, ElementKind::Complex | ElementKind::Opaque);
        if array.shape.is_empty() || !is_real || !(1..=8).contains(&array.element_size) {
            return Err("a picture needs an array of real numbers, as in `p@4096`, or `$resident(E)` for lanes".into());
        }
        let count = array.bytes.len() / array.element_size;
        let launch = view.wave.placement.as_ref().map(|placement| &placement.dispatch);
        let columns = match (arguments.columns, &*array.shape, launch) {
            (Some(0), ..) => return Err("a picture has at least one column".into()),
            (Some(columns), ..) => columns,
            (None, [_, .., last], _) => *last as usize,
            (None, _, Some(launch)) if launch.dimensions > 1 => launch.global_size.x as usize,
            (None, ..) => count.isqrt().next_power_of_two(),
        };
        let columns = columns.min(count).max(1);
        Picture::draw(&Buffer(array), [columns, count.div_ceil(columns)], arguments.around, side, &self.progress)
    }

    /// A row for each wave, and a column for each lane.
    fn heat_map(
        &self,
        at: FrameRef,
        spread: Spread,
        expression: &Expression,
        around: Option<[usize; 2]>,
        side: usize,
    ) -> Result<Picture> {
        let inspector = self.session.inspect()?;
        let (waves, sweep) = (spread_waves(inspector, at.focus.thread, spread)?, inspector.sweep(at, expression)?);
        let columns = waves.iter().map(|wave| usize::from(wave.width)).max().unwrap_or(1);
        let mut readings = Vec::new();
        for (row, thread) in waves.iter().map(|wave| Thread::gpu(wave.id)).enumerate() {
            self.progress.check()?;
            let view = inspector.view(thread)?;
            readings.extend(sweep.over(thread)?.iter().map(|cell| Reading::of(&view, cell, Format::default())));
            readings.resize((row + 1) * columns, Reading::default());
        }
        let picture = Picture::draw(&readings, [columns, waves.len()], around, side, &self.progress)?;
        let lines =
            waves.iter().skip(picture.origin[1]).step_by(picture.step[1]).take(picture.height).map(|wave| WaveLine {
                thread_id: self.roster.id(Thread::gpu(wave.id)),
                name: wave_name(wave),
                active: mask(wave.active),
            });
        Ok(Picture { waves: Some(lines.collect()), ..picture })
    }
}
