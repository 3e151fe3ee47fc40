//! Reads `2dsphere` indexes: the cells around a region, or everything in order of distance.

use std::rc::Rc;

use super::Query;
use super::choose::{IndexScan, covers};
use super::ranked::push_ranked;
use crate::catalog::{Collection, Index, Record, RecordId, Special};
use crate::error::Result;
use crate::query::{Cap, Condition, Filter, Located, Near, SphereIndex, Test};
use crate::sorter::Sorter;
use crate::store::{KeyRange, Scan, View};
use crate::value::{Doc, Path};
use crate::{bail, error};

/// The first ring of a search is about 200 metres wide, and each further one is this many times wider.
const FIRST_RING: f64 = 3e-5;
const GROWTH: f64 = 3.0;

/// The number of `path` among the fields of a `2dsphere` index that may serve these conjuncts.
fn field_of(index: &Index, path: &Path, conjuncts: &[Filter]) -> Option<usize> {
    let Some(Special::Sphere(sphere)) = &index.special else { return None };
    sphere.paths.iter().position(|indexed| indexed == path).filter(|_| covers(index, conjuncts))
}

fn ranges(field: usize, cap: Cap) -> Vec<KeyRange> {
    SphereIndex::cover(field, cap)
        .into_iter()
        .map(|range| KeyRange { start: range.start, end: Some(range.end) })
        .collect()
}

/// A scan that holds every match of a `$geoWithin` or `$geoIntersects` among the conjuncts.
pub fn region_scan(collection: &Collection, position: usize, conjuncts: &[Filter]) -> Option<IndexScan> {
    conjuncts.iter().find_map(|conjunct| {
        let Filter::Field(condition) = conjunct else { return None };
        let Test::Geo(test) = &condition.test else { return None };
        let ranges = ranges(field_of(&collection.indexes[position], &condition.path, conjuncts)?, test.bounding_cap()?);
        Some(IndexScan { index: position, ranges, backward: false, constrained: 1, is_point: false })
    })
}

/// `$near`: it reads ever wider rings, so a limit stops it early.
pub struct Nearest {
    /// Its position in the collection's indexes.
    pub index: usize,
    field: usize,
    condition: Rc<Condition>,
    near: Near,
    /// Everything nearer than this has been given.
    inner: f64,
    width: f64,
    /// The distances of the documents that hold something other than a point, once they have been read.
    shapes: Option<Vec<(f64, RecordId)>>,
}

impl Nearest {
    pub fn new(collection: &Collection, query: &Query) -> Result<Nearest> {
        let conjuncts = query.filter.conjuncts();
        let Some((condition, near)) = conjuncts.iter().find_map(Filter::as_near) else {
            bail!(BadValue, "$near cannot be inside $or, $nor or $not")
        };
        let path = &condition.path;
        let mut indexes = collection.indexes.iter().enumerate();
        let found = indexes.find_map(|(position, index)| Some((position, field_of(index, path, conjuncts)?)));
        let (index, field) = found.ok_or_else(|| {
            error!(
                NoQueryExecutionPlans,
                "a search by distance needs an index; call createIndex({{ \"{path}\": \"2dsphere\" }})"
            )
        })?;
        Ok(Nearest {
            index,
            field,
            condition: condition.clone(),
            near,
            inner: near.least,
            width: FIRST_RING,
            shapes: None,
        })
    }

    fn radians(&self, doc: Doc) -> Option<f64> {
        self.near.nearest(doc, &self.condition.path).map(|(radians, _)| radians)
    }

    pub fn memory(&self) -> usize {
        self.shapes.as_deref().map_or(0, size_of_val)
    }

    pub fn distance(&self, doc: Doc) -> Option<f64> {
        self.radians(doc).map(|radians| self.near.in_unit(radians))
    }

    /// The next ring. Nothing changes until all of it has been read, so it can be tried again.
    pub async fn more(&mut self, view: &View, collection: &Collection) -> Result<Option<Sorter>> {
        if self.inner > self.near.most {
            return Ok(None);
        }
        let ring = self.inner..(self.inner + self.width).min(self.near.most.next_up());
        let (mut sorter, mut shapes) = (Sorter::new(None), Vec::new());
        for range in ranges(self.field, Cap { center: self.near.center, radius: ring.end }) {
            let mut scan = Scan::new(collection.indexes[self.index].tree, range, false);
            while let Some(run) = scan.next(view).await? {
                for (entry, _) in run.entries() {
                    let id = RecordId::ending(entry);
                    match Located::read(entry) {
                        Located::At(point) => {
                            let distance = self.near.center.distance(point);
                            if ring.contains(&distance) {
                                push_ranked(&mut sorter, distance.to_bits(), id)?;
                            }
                        }
                        Located::Elsewhere if self.shapes.is_some() => {}
                        Located::Elsewhere => {
                            let record = view.get(collection.tree, &id.0).await?;
                            let distance = record.and_then(|record| self.radians(Record::read(record.value()).doc));
                            shapes.extend(distance.map(|distance| (distance, id)));
                            view.pace(32).await?;
                        }
                    }
                }
                view.pace(run.len()).await?;
            }
        }
        for (distance, id) in self.shapes.get_or_insert(shapes).iter().filter(|(distance, _)| ring.contains(distance)) {
            push_ranked(&mut sorter, distance.to_bits(), *id)?;
        }
        (self.inner, self.width) = (ring.end, self.width * GROWTH);
        Ok(Some(sorter))
    }
}
