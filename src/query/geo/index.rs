//! `2dsphere` indexes. Stored indexes hold these keys, so they never change.
//!
//! A key starts with twice the number of its field. A point goes on with its cell, which interleaves 32 bits of
//! longitude with 32 of latitude, and then its coordinates as big-endian doubles, so that distances need no document.
//! Any other geometry is just the next odd number, and is a candidate for every query.

use std::f64::consts::PI;
use std::ops::Range;

use super::parse::{Geometry, on_globe};
use super::sphere::{Cap, Vector};
use crate::error::Result;
use crate::query::keys::MAX_KEY_FIELDS;
use crate::query::traverse::Search;
use crate::query::{KeyPattern, Keys, after_prefix, index_path};
use crate::value::{Doc, DocBuf, Element, Fields, Path, Type, Value};
use crate::{bail, error};

/// A rectangle is covered with at most this many cells each way.
const CELLS_ACROSS: u32 = 4;

pub struct SphereIndex {
    /// The `2dsphere` fields. Ordinary fields beside them are accepted, and left to the filter.
    pub paths: Vec<Path>,
    /// The options, as `listIndexes` shows them.
    pub options: DocBuf,
}

/// What an entry says about where its document is.
pub enum Located {
    At(Vector),
    /// It is no point: ask the document.
    Elsewhere,
}

impl Located {
    pub fn read(entry: &[u8]) -> Located {
        let double = |at: usize| entry.get(at..)?.first_chunk().copied().map(f64::from_be_bytes);
        double(9).zip(double(17)).map_or(Located::Elsewhere, |point| Located::At(Vector::at(point.into())))
    }
}

impl SphereIndex {
    pub const OPTIONS: &[&str] = &["2dsphereIndexVersion"];

    pub fn parse(key: Doc, options: Fields) -> Result<SphereIndex> {
        let mut paths = Vec::new();
        for field in key {
            match field.value() {
                Value::String("2dsphere") if paths.len() < MAX_KEY_FIELDS => paths.push(index_path(field.name)?),
                Value::String(kind) => {
                    bail!(CannotCreateIndex, "this 2dsphere index cannot take a further '{kind}' field")
                }
                _ => _ = KeyPattern::parse(DocBuf::build(|only| _ = only.element(field)).as_doc())?,
            }
        }
        let version @ 2..=4 = options.integer(SphereIndex::OPTIONS[0])?.unwrap_or(4) else {
            bail!(CannotCreateIndex, "2dsphereIndexVersion must be 2, 3 or 4")
        };
        Ok(SphereIndex {
            paths,
            options: DocBuf::build(|shown| _ = shown.field(SphereIndex::OPTIONS[0], version as i32)),
        })
    }

    pub fn write_keys(&self, doc: Doc, keys: &mut Keys) -> Result<()> {
        keys.clear();
        for (field, path) in self.paths.iter().enumerate() {
            let accepts = &mut |found: Option<Element>| {
                found.map_or(Ok(()), |element| add_key(field as u8 * 2, element, keys)).map(|()| false)
            };
            let result = Search { expand: false, accepts }.in_doc(doc, path.parts());
            result.map_err(|why| match why.code() {
                crate::error::Code::BadValue => error!(Location(16755), "cannot index '{path}' as a location: {why}"),
                _ => why,
            })?;
        }
        keys.finish();
        keys.multikey = u32::from(keys.len() > 1);
        Ok(())
    }

    /// Sorted ranges that hold every entry of a field that may reach into `cap`.
    pub fn cover(field: usize, cap: Cap) -> Vec<Range<Vec<u8>>> {
        let tag = field as u8 * 2;
        let [longitude, latitude] = cap.center.degrees();
        let radius = cap.radius.min(PI) + 1e-9;
        let (south, north) = (latitude - radius.to_degrees(), latitude + radius.to_degrees());
        let has_pole = south <= -90.0 || north >= 90.0;
        let reach =
            if has_pole { 360.0 } else { (radius.sin() / latitude.to_radians().cos()).min(1.0).asin().to_degrees() };
        let mut prefixes: Vec<Vec<u8>> = Vec::new();
        // The cap may wrap around the date line.
        for center in [longitude - 360.0, longitude, longitude + 360.0] {
            if center - reach <= 180.0 && center + reach >= -180.0 {
                cover_rectangle(grid([center - reach, south]), grid([center + reach, north]), &mut prefixes);
            }
        }
        prefixes.sort_unstable();
        let mut ranges: Vec<Range<Vec<u8>>> = Vec::new();
        for cells in &prefixes {
            let (start, end) = ([&[tag], &cells[..8]].concat(), after_prefix(&[&[tag], &cells[8..]].concat()));
            match ranges.last_mut() {
                Some(last) if start <= last.end => last.end = end.max(std::mem::take(&mut last.end)),
                _ => ranges.push(start..end),
            }
        }
        ranges.push(vec![tag + 1]..vec![tag + 2]);
        ranges
    }
}

fn add_key(tag: u8, element: Element, keys: &mut Keys) -> Result<()> {
    if matches!(element.kind, Type::Null | Type::Undefined) || element.children().is_some_and(Doc::is_empty) {
        return Ok(());
    }
    let geometry = Geometry::parse(element.value())?;
    geometry.check_rings()?;
    let Geometry::Point(point) = geometry else {
        keys.push(|key| key.push(tag + 1));
        return Ok(());
    };
    let cell = interleave(grid(on_globe(point)?));
    keys.push(|key| {
        key.push(tag);
        key.extend([cell, point[0].to_bits(), point[1].to_bits()].map(u64::to_be_bytes).as_flattened());
    });
    Ok(())
}

/// The cast clamps what lies off the map to its edge.
fn grid([longitude, latitude]: [f64; 2]) -> [u32; 2] {
    [(longitude + 180.0) / 360.0, (latitude + 90.0) / 180.0].map(|fraction| (fraction * 4_294_967_296.0) as u32)
}

fn interleave([x, y]: [u32; 2]) -> u64 {
    (0..32).fold(0, |cell, bit| cell | u64::from(x >> bit & 1) << (2 * bit + 1) | u64::from(y >> bit & 1) << (2 * bit))
}

/// Adds the first and last cell of each square of a coarse grid that the rectangle reaches.
fn cover_rectangle([west, south]: [u32; 2], [east, north]: [u32; 2], out: &mut Vec<Vec<u8>>) {
    let fits = |shift: &u32| {
        (east >> shift) - (west >> shift) < CELLS_ACROSS && (north >> shift) - (south >> shift) < CELLS_ACROSS
    };
    let shift = (0..31).find(fits).unwrap_or(31);
    for x in west >> shift..=east >> shift {
        for y in south >> shift..=north >> shift {
            let first = interleave([x << shift, y << shift]);
            out.push([first, first | ((1 << (2 * shift)) - 1)].map(u64::to_be_bytes).concat());
        }
    }
}
