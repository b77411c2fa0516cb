//! The requests under `lanescope/`. docs/protocol.md defines their bodies.

mod csv;
mod devices;
mod focus;
pub(super) mod lane_watch;
pub(super) mod picture;
mod waves;

use lanescope_engine::eval::{Format, Number};
use lanescope_engine::target::{Dim3, LaneMask};
use lanescope_engine::{Cell, View};
use serde::Serialize;

use super::variables::cell_text;
use super::{Result, page};

const DEFAULT_PAGE: i64 = 256;
const MAX_PAGE: i64 = 16_384;

/// A value as a table or a picture shows it.
#[derive(Clone, Default, Serialize)]
pub struct Reading {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// Always finite, as JSON's numbers are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub number: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub special: Option<Special>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Special {
    Nan,
    Infinity,
}

impl Reading {
    fn new(text: String, number: Option<f64>) -> Self {
        let special = |number: f64| if number.is_nan() { Special::Nan } else { Special::Infinity };
        Self {
            value: Some(text),
            number: number.filter(|number| number.is_finite()),
            special: number.filter(|number| !number.is_finite()).map(special),
        }
    }

    fn of(view: &View, cell: &Cell, format: Format) -> Self {
        Self::new(cell_text(view, cell, format), cell_number(view, cell).map(Number::as_f64))
    }
}

fn cell_number(view: &View, cell: &Cell) -> Option<Number> {
    cell.value.as_ref().ok()?.number(&view.reader())
}

/// A body of thousands of rows goes straight to text: as a tree of values it would take ten times as long.
fn as_text(body: &impl Serialize) -> super::Reply {
    Ok(serde_json::to_string(body).map_err(|error| error.to_string())?.into())
}

fn bounded_page(start: Option<i64>, count: Option<i64>, length: usize) -> std::ops::Range<usize> {
    page(start, Some(count.filter(|count| *count > 0).unwrap_or(DEFAULT_PAGE).min(MAX_PAGE)), length)
}

/// One to three numbers. Those left out are 0.
pub fn ids(numbers: &[u64]) -> Result<Dim3> {
    match *numbers {
        [x] => Ok(Dim3::new(x, 0, 0)),
        [x, y] => Ok(Dim3::new(x, y, 0)),
        [x, y, z] => Ok(Dim3::new(x, y, z)),
        _ => Err("an id has one to three numbers".into()),
    }
}

/// JSON's numbers cannot hold 64 lanes.
fn mask(lanes: LaneMask) -> String {
    format!("{:#x}", lanes.0)
}
