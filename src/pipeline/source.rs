//! Where a pipeline's documents come from: a query, a list of records, `$documents` or `$indexStats`.

use std::collections::VecDeque;
use std::rc::Rc;

use super::derived;
use super::near::GeoNear;
use super::run::{Env, Next, Released, Run, Stage};
use crate::bail;
use crate::catalog::{Collection, Derivation, Record, RecordId};
use crate::context::Context;
use crate::error::Result;
use crate::expr::{Arena, ENTRY_OVERHEAD, Expr, Meta, Reads, wrong};
use crate::plan::{Flow, Query, Row, Rows};
use crate::query::Filter;
use crate::value::{Doc, DocBuf, Value};

/// A collection that does not exist has no documents.
pub struct Scan {
    pub name: String,
    /// Until it is planned.
    query: Option<Query>,
    rows: Option<Rows>,
    /// In place of `rows`, if the name is a view's.
    derived: Option<Run>,
    only_counts: bool,
    is_resumed: bool,
    near: Option<GeoNear>,
    /// What later stages read through `$meta`, until it is checked. That waits until any view has been resolved.
    expected_meta: Option<Reads>,
}

impl Scan {
    pub fn new(name: &str, query: Query, only_counts: bool) -> Scan {
        Scan {
            name: name.into(),
            query: Some(query),
            rows: None,
            derived: None,
            only_counts,
            is_resumed: false,
            near: None,
            expected_meta: None,
        }
    }

    /// `$geoNear`. It is told the name of its collection when the pipeline starts.
    pub fn near(spec: Value, context: &Context) -> Result<Scan> {
        let (near, filter) = GeoNear::compile(spec, context)?;
        Ok(Scan { near: Some(near), ..Scan::new("", Query::new(filter, context.collation), false) })
    }

    /// Plans the query, or prepares its rows for another batch.
    pub async fn prepare(&mut self, env: Env<'_>) -> Result<()> {
        match (&mut self.rows, env.database.collection(env.view, &self.name).await?, self.query.clone()) {
            (Some(rows), ..) => rows.hide_expired(env.view, env.now).await?,
            (rows, Some(collection), Some(mut query)) => {
                if let Some(derivation) = &collection.settings.derivation {
                    return self.prepare_view(env, &collection, derivation, query).await;
                }
                if let Some(near) = &mut self.near {
                    query.filter = Filter::all(vec![near.filter_in(&collection)?, query.filter]);
                }
                *rows = Some(env.database.rows(env.view, collection, query).await?);
            }
            _ => {}
        }
        (self.query, self.is_resumed) = (None, false);
        Ok(())
    }

    async fn prepare_view(&mut self, env: Env<'_>, named: &Collection, how: &Derivation, query: Query) -> Result<()> {
        if self.near.is_some() {
            bail!(Location(40603), "$geoNear needs a collection, and '{}' is a view", named.name);
        }
        let context = Context { now: env.now, ..Context::new(env.view.host().clone()) };
        let mut run = derived::start(named, how, query, context)?;
        run.plan(derived::enter(env, &self.name)?).await?;
        (self.derived, self.query, self.is_resumed) = (Some(run), None, false);
        Ok(())
    }

    pub fn expect_meta(&mut self, reads: Reads) {
        self.expected_meta = reads.has_meta().then_some(reads);
    }

    /// Those of the collection that it reads in the end.
    pub fn rows(&mut self) -> Option<&Rows> {
        self.derived.as_mut().map_or(self.rows.as_ref(), Run::rows)
    }
}

impl Stage for Scan {
    fn release<'a>(&'a mut self, env: Env<'a>, mut next: Next<'a>, _: bool) -> Released<'a> {
        Box::pin(async move {
            if self.query.is_some() || self.is_resumed {
                Box::pin(self.prepare(env)).await?;
            }
            if let (Some(reads), Some(rows)) = (self.expected_meta.take(), self.rows()) {
                rows.filter().check_meta(&reads)?;
            }
            if let Some(run) = &mut self.derived {
                let env = derived::enter(env, &self.name)?;
                let has_ended = if self.only_counts {
                    next.push_count(run.count(env).await?).map(|()| true)?
                } else {
                    run.each_with_meta(env, &mut |doc, meta| next.push(doc, meta)).await?
                };
                // Views that branch expand to a tree of runs, of which only the unfinished ones may stay in memory.
                self.derived.take_if(|_| has_ended);
                return Ok(has_ended);
            }
            let Some(rows) = &mut self.rows else { return Ok(true) };
            let has_ended = if self.only_counts {
                next.push_count(rows.count(env.view).await?).map(|()| true)
            } else if let Some(near) = &self.near {
                let mut push = |Row { record, mut meta, .. }: Row| {
                    let doc = near.annotate(record.doc, &mut meta)?;
                    next.push(doc.as_doc(), &meta)
                };
                rows.each(env.view, &mut push).await
            } else {
                rows.each(env.view, &mut |row: Row| next.push(row.record.doc, &row.meta)).await
            };
            env.database.note_examined(rows);
            has_ended
        })
    }

    fn resume(&mut self) {
        self.is_resumed = true;
        self.derived.iter_mut().for_each(Run::resume);
    }

    fn memory(&self) -> usize {
        self.rows.as_ref().map_or(0, Rows::memory) + self.derived.as_ref().map_or(0, Run::memory)
    }

    fn can_retry(&self) -> bool {
        !self.only_counts && self.rows.as_ref().is_none_or(Rows::can_retry) && self.derived.iter().all(Run::can_retry)
    }

    fn as_scan(&mut self) -> Option<&mut Scan> {
        Some(self)
    }
}

/// Records that were found in the view in which they are read.
pub struct Records(pub Rc<Collection>, pub std::vec::IntoIter<RecordId>);

impl Stage for Records {
    fn release<'a>(&'a mut self, env: Env<'a>, mut next: Next<'a>, _: bool) -> Released<'a> {
        Box::pin(async move {
            for id in &mut self.1 {
                let Some(entry) = env.view.get(self.0.tree, &id.0).await? else { continue };
                let record = Record::read(entry.value());
                let whole = record.assembled(env.view, self.0.tree).await?;
                if next.emit(whole.as_ref().map_or(record.doc, DocBuf::as_doc), &Meta::NONE)? {
                    return Ok(false);
                }
            }
            Ok(true)
        })
    }
}

pub struct Documents {
    /// Until it is evaluated, which must wait: a `$lookup` is first compiled without its variables' values.
    expr: Option<Expr>,
    docs: VecDeque<DocBuf>,
}

impl Documents {
    pub fn compile(spec: Value, context: &Context) -> Result<Documents> {
        Ok(Documents { expr: Some(Expr::compile(spec, context)?), docs: VecDeque::new() })
    }
}

impl Stage for Documents {
    fn drain(&mut self, next: &mut Next) -> Result<bool> {
        if let Some(expr) = self.expr.take() {
            let arena = Arena::new();
            let list = expr.evaluate(Doc::EMPTY, &Meta::NONE, &arena)?;
            let items = list.and_then(|list| list.as_array());
            for item in items.ok_or_else(|| wrong(5858203, "$documents", "an array", list))?.values() {
                let doc = item.as_doc().ok_or_else(|| wrong(40228, "$documents", "objects", Some(item)))?;
                self.docs.push_back(doc.to_buf());
            }
        }
        while let Some(doc) = self.docs.pop_front() {
            if next.emit(doc.as_doc(), &Meta::NONE)? {
                return Ok(self.docs.is_empty());
            }
        }
        Ok(true)
    }

    fn memory(&self) -> usize {
        self.docs.iter().map(|doc| doc.as_doc().bytes().len() + ENTRY_OVERHEAD).sum()
    }

    fn needs(&self, reads: &mut Reads) {
        reads.random |= self.expr.as_ref().is_some_and(|expr| expr.reads().random);
    }
}

pub struct IndexStats {
    pub collection: String,
    pub given: usize,
}

impl Stage for IndexStats {
    fn release<'a>(&'a mut self, env: Env<'a>, mut next: Next<'a>, _: bool) -> Released<'a> {
        Box::pin(async move {
            let Some(collection) = env.database.collection(env.view, &self.collection).await? else { return Ok(true) };
            collection.refuse_view()?;
            for index in collection.indexes.iter().skip(self.given) {
                let (uses, since) = env.database.uses_of(index);
                let stats = DocBuf::build(|stats| {
                    stats.field("name", index.name.as_str()).field("key", index.key()).field("host", "satcheldb");
                    stats.begin_doc("accesses").field("ops", uses as i64).field("since", Value::Date(since)).end();
                    stats.field("spec", index.spec.as_doc());
                });
                self.given += 1;
                if next.push(stats.as_doc(), &Meta::NONE)? == Flow::Enough {
                    return Ok(false);
                }
            }
            Ok(true)
        })
    }
}
