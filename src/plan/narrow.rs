//! Cuts documents down to the paths that a scan reads, so that the store can keep them as extracts.

use super::Wanted;
use crate::catalog::Record;
use crate::query::Filter;
use crate::store::{Run, TreeId, View};
use crate::value::{Doc, Type, Writer};

/// Past this many names in all paths, the cutting costs more than it saves.
const MAX_PARTS: usize = 16;

pub struct Narrowing {
    /// The paths in order, which names the extracts.
    name: String,
    fields: Vec<Field>,
    /// Whether a cut document also has all that the scan's caller reads.
    pub serves_caller: bool,
}

struct Field {
    name: Box<str>,
    /// Empty if all of it is read.
    inside: Vec<Field>,
}

impl Narrowing {
    /// `None` when whole documents should be read.
    pub fn new(view: &View, tree: TreeId, test: &Filter, wanted: &Wanted) -> Option<Narrowing> {
        let wanted = if let Wanted::Fields(fields) = wanted { Some(&fields[..]) } else { None };
        let mut paths: Vec<String> = Vec::new();
        let needs_whole = test.contains(&mut |part| {
            match part {
                Filter::And(_) | Filter::Or(_) | Filter::Not(_) => {}
                Filter::Field(condition) => paths.push(condition.path.as_str().into()),
                other => {
                    let reads = other.reads();
                    paths.extend(reads.fields.into_iter().map(String::from));
                    return reads.whole_document;
                }
            }
            false
        });
        paths.extend(wanted.unwrap_or_default().iter().map(|name| name.to_string()));
        paths.sort();
        paths.dedup();
        let parts: usize = paths.iter().map(|path| path.split('.').count()).sum();
        if needs_whole || parts > MAX_PARTS || (test.is_always() && wanted.is_none()) {
            return None;
        }
        let (name, mut fields) = (paths.iter().flat_map(|path| [path, "\0"]).collect::<String>(), Vec::new());
        paths.iter().for_each(|path| add(&mut fields, path));
        view.expects_extracts(tree, &name).then_some(Narrowing { name, fields, serves_caller: wanted.is_some() })
    }

    /// The same entries, cut down.
    pub fn of(&self, view: &View, tree: TreeId, run: &Run) -> Option<Run> {
        run.extract(view, tree, &self.name, &|bytes, out| {
            let (record, mut cut) = (Record::read(bytes), Writer::reusing(std::mem::take(out)));
            copy(record.doc, &self.fields, &mut cut);
            *out = cut.finish().into_bytes();
            record.slice.is_none()
        })
    }
}

/// Paths come in order, so one that is read whole comes before those inside it.
fn add(fields: &mut Vec<Field>, path: &str) {
    let (name, rest) = path.split_once('.').map_or((path, None), |(name, rest)| (name, Some(rest)));
    match fields.iter_mut().find(|field| *field.name == *name) {
        Some(field) if field.inside.is_empty() => {}
        Some(field) => rest.into_iter().for_each(|rest| add(&mut field.inside, rest)),
        None => {
            let mut inside = Vec::new();
            rest.into_iter().for_each(|rest| add(&mut inside, rest));
            fields.push(Field { name: name.into(), inside });
        }
    }
}

/// Arrays are copied whole, since what a path means inside one depends on positions.
fn copy(doc: Doc, fields: &[Field], out: &mut Writer) {
    for element in doc {
        match fields.iter().find(|field| crate::bytes::same(field.name.as_bytes(), element.name.as_bytes())) {
            Some(field) if element.kind == Type::Doc && !field.inside.is_empty() => {
                copy(Doc::trusted(element.payload()), &field.inside, out.begin_doc(element.name));
                out.end();
            }
            Some(_) => _ = out.element(element),
            None => {}
        }
    }
}
