//! Runs a plan. [`Rows`] holds no page and no view, so it can stop after any document and go on later.
//!
//! It must go on in the view that it was planned in, unless it is a scan that follows a capped collection.

use std::cell::OnceCell;
use std::rc::Rc;

use super::choose::{Access, Plan, choose};
use super::narrow::Narrowing;
use super::offer::Offer;
use super::ranked::Ranking;
use super::sieve::Sieve;
use super::source::{Ids, may_repeat};
use super::{Query, Wanted};
use crate::bail;
use crate::catalog::{Collection, Record, RecordId};
use crate::error::Result;
use crate::expr::Meta;
use crate::query::Filter;
use crate::sorter::Sorter;
use crate::store::{KeyRange, Scan, View};
use crate::value::DocBuf;

pub struct Row<'a> {
    pub id: RecordId,
    pub record: Record<'a>,
    pub meta: Meta,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    More,
    /// This row was taken, and no further one is wanted for now.
    Enough,
}

pub type Visit<'v> = &'v mut dyn FnMut(Row) -> Result<Flow>;

#[derive(Clone, Copy, Default)]
pub struct Examined {
    pub keys: u64,
    pub docs: u64,
}

enum Source {
    Collection(Scan),
    Ids(Ids),
}

pub struct Rows {
    pub collection: Rc<Collection>,
    pub examined: Examined,
    pub(super) query: Query,
    pub(super) plan: Plan,
    source: Source,
    ranking: Option<Box<Ranking>>,
    /// Decided when the scan starts, and again if `test` may have gained a condition on expiry.
    narrowing: OnceCell<Option<Narrowing>>,
    sieve: Option<Sieve>,
    /// What each document from the source must match.
    test: Filter,
    reads_chunk_data: bool,
    must_sort: bool,
    has_sorted: bool,
    to_skip: u64,
    to_give: u64,
}

impl Rows {
    /// Documents that have expired by `now` are left out.
    pub async fn plan(view: &View, collection: Rc<Collection>, query: Query, now: i64) -> Result<Rows> {
        let ranking = Ranking::of(&collection, &query)?;
        let plan = choose(view, &collection, &query, ranking.as_deref()).await?;
        let source = match &plan.access {
            Access::Collection { backward } => {
                Source::Collection(Scan::new(collection.tree, KeyRange::default(), *backward))
            }
            Access::Indexes(scans) => Source::Ids(Ids::from_indexes(&collection, scans)),
            Access::Ranked(index, _) => {
                let mut ids = Ids::default();
                if collection.indexes[*index].multikey != 0 {
                    ids.skip_repeats();
                }
                Source::Ids(ids)
            }
        };
        Ok(Rows {
            test: and(plan.residual.clone(), collection.unexpired(view, now).await?),
            reads_chunk_data: query.reads_chunk_data(),
            sieve: matches!(source, Source::Collection(_)).then(|| Sieve::new(&query.filter)).flatten(),
            must_sort: query.sort.is_some() && !plan.is_sorted,
            has_sorted: false,
            to_skip: query.skip,
            to_give: query.limit.unwrap_or(u64::MAX),
            examined: Examined::default(),
            collection,
            query,
            plan,
            source,
            ranking,
            narrowing: OnceCell::new(),
        })
    }

    /// Makes a forward scan of the collection go on to documents that are inserted after it reaches the end.
    pub fn follow(&mut self) {
        if let Source::Collection(scan) = &mut self.source {
            scan.follows = true;
        }
    }

    pub fn has_reached_limit(&self) -> bool {
        self.to_give == 0
    }

    pub fn filter(&self) -> &Filter {
        &self.query.filter
    }

    /// Moves a scan that follows its collection to a later view, where `current` has that collection's name.
    pub fn follow_into(&mut self, current: Option<Rc<Collection>>) -> Result<()> {
        let name = &self.collection.name;
        let Some(current) = current.filter(|current| current.uuid == self.collection.uuid) else {
            bail!(QueryPlanKilled, "the collection '{name}' was dropped or renamed while a cursor was reading it");
        };
        self.collection = current;
        Ok(())
    }

    /// Leaves out of the remaining rows those that have expired by `now`, which is later than when they were planned.
    pub async fn hide_expired(&mut self, view: &View, now: i64) -> Result<()> {
        let unexpired = self.collection.unexpired(view, now).await?;
        if unexpired.is_some() {
            self.narrowing.take();
        }
        // Sorted rows have been through the filter already.
        self.test = and(if self.has_sorted { Filter::ALWAYS } else { self.plan.residual.clone() }, unexpired);
        Ok(())
    }

    /// An estimate of the bytes that it holds, beyond its compiled query.
    pub fn memory(&self) -> usize {
        let ids = if let Source::Ids(ids) = &self.source { ids.memory() } else { 0 };
        ids + self.ranking.as_ref().map_or(0, |ranking| ranking.memory())
    }

    /// Gives rows to `visit` until it has had enough. Says whether the rows are known to have ended.
    pub async fn each(&mut self, view: &View, visit: Visit<'_>) -> Result<bool> {
        if self.must_sort && self.to_give > 0 {
            Box::pin(self.sort(view)).await?;
        }
        let follows = matches!(&self.source, Source::Collection(scan) if scan.follows);
        if self.to_skip > 0 && self.test.is_always() && !follows && self.ranking.is_none() {
            Box::pin(self.skip_unread(view)).await?;
        }
        let wanted = &self.query.wanted.clone();
        if self.to_skip == 0 && self.query.limit.is_none() {
            return self.each_match(view, wanted, visit).await;
        }
        let (mut to_skip, mut to_give) = (self.to_skip, self.to_give);
        let mut within_window = |row: Row| {
            if to_skip > 0 {
                to_skip -= 1;
                return Ok(Flow::More);
            }
            to_give -= 1;
            visit(row).map(|flow| if to_give == 0 { Flow::Enough } else { flow })
        };
        let ended = if self.to_give == 0 { Ok(true) } else { self.each_match(view, wanted, &mut within_window).await };
        (self.to_skip, self.to_give) = (to_skip, to_give);
        Ok(ended? || to_give == 0)
    }

    /// The ids of all rows, for a write that must not see its own changes.
    pub async fn ids(&mut self, view: &View) -> Result<Vec<RecordId>> {
        let mut ids = Vec::new();
        let mut collect = |row: Row| {
            ids.push(row.id);
            Ok(Flow::More)
        };
        self.each(view, &mut collect).await?;
        Ok(ids)
    }

    /// A copy of the first document.
    pub async fn first(&mut self, view: &View) -> Result<Option<DocBuf>> {
        let mut found = None;
        let mut keep = |row: Row| {
            found = Some(row.record.doc.to_buf());
            Ok(Flow::Enough)
        };
        self.each(view, &mut keep).await?;
        Ok(found)
    }

    /// How many rows there are. When the plan alone decides what matches, no document is read.
    pub async fn count(&mut self, view: &View) -> Result<u64> {
        let mut count = 0;
        match &self.plan.access {
            Access::Collection { .. } if self.test.is_always() => count = self.collection.count(view),
            Access::Indexes(scans) if self.test.is_always() && !may_repeat(&self.collection, scans) => {
                for range in &scans[0].ranges {
                    count += view.count_range(self.collection.indexes[scans[0].index].tree, range).await?;
                    view.pace(4).await?;
                }
            }
            _ => {
                self.must_sort = false;
                let mut tally = |_: Row| {
                    count += 1;
                    Ok(Flow::More)
                };
                self.each(view, &mut tally).await?;
                return Ok(count);
            }
        }
        Ok(count.saturating_sub(self.to_skip).min(self.to_give))
    }

    /// Replaces the source with the ids of all matches, in order. Only keys and ids are held, not documents.
    async fn sort(&mut self, view: &View) -> Result<()> {
        let Some(sort) = self.query.sort.clone() else { return Ok(()) };
        let mut sorter = Sorter::new(self.query.limit.map(|limit| limit.saturating_add(self.query.skip)));
        let mut key = Vec::new();
        let mut push = |row: Row| {
            key.clear();
            sort.write_key_with(row.record.doc, &row.meta, &mut key)?;
            sorter.push(&key, &row.id.0).map(|()| Flow::More)
        };
        self.each_match(view, &Wanted::Fields(sort.reads().fields.clone().into()), &mut push).await?;
        self.source = Source::Ids(Ids::from_sorter(sorter));
        (self.test, self.must_sort, self.has_sorted) = (Filter::ALWAYS, false, true);
        Ok(())
    }

    /// Whether [`Rows::each`] may be called again after it failed for want of a page.
    pub fn can_retry(&self) -> bool {
        !self.must_sort
    }

    /// Skips rows without looking at them.
    async fn skip_unread(&mut self, view: &View) -> Result<()> {
        match &mut self.source {
            Source::Collection(scan) => {
                scan.skip(view, self.to_skip).await?;
                self.to_skip = 0;
            }
            Source::Ids(ids) => {
                while self.to_skip > 0
                    && let Some(id) = ids.peek(view).await?
                {
                    self.to_skip -= u64::from(ids.use_up(id));
                    self.examined.keys += u64::from(!self.has_sorted);
                    view.pace(1).await?;
                }
            }
        }
        Ok(())
    }

    async fn each_match(&mut self, view: &View, wanted: &Wanted, visit: Visit<'_>) -> Result<bool> {
        while self.each_of_source(view, wanted, visit).await? {
            let (Some(ranking), Source::Ids(ids), false) = (&mut self.ranking, &mut self.source, self.has_sorted)
            else {
                return Ok(true);
            };
            // A limit counts matches, so it says how many ids are needed only if every one matches.
            let limit = self.query.limit.filter(|_| self.test.is_always() && !self.must_sort);
            let needed = limit.map(|limit| limit.saturating_add(self.query.skip));
            let Some(sorter) = Box::pin(ranking.more(view, &self.collection, needed)).await? else { return Ok(true) };
            ids.continue_with(sorter);
        }
        Ok(false)
    }

    /// The source moves past a document only once it has been dealt with, so a missing page loses none.
    async fn each_of_source(&mut self, view: &View, wanted: &Wanted, visit: Visit<'_>) -> Result<bool> {
        let (tree, ranking) = (self.collection.tree, self.ranking.as_deref());
        let mut offer = Offer { test: &self.test, ranking, visit, view, docs: 0, keys: 0 };
        let ended = match &mut self.source {
            Source::Collection(scan) => {
                let narrow = || ranking.map_or_else(|| Narrowing::new(view, tree, &self.test, wanted), |_| None);
                let narrowing = self.narrowing.get_or_init(narrow).as_ref();
                offer.scanned(tree, scan, narrowing, self.sieve.as_ref(), self.reads_chunk_data).await
            }
            Source::Ids(ids) => offer.listed(tree, ids, self.reads_chunk_data).await,
        };
        if !self.has_sorted {
            self.examined.docs += offer.docs;
            self.examined.keys += offer.keys;
        }
        ended
    }
}

fn and(filter: Filter, also: Option<Filter>) -> Filter {
    match also {
        Some(also) => Filter::all(vec![filter, also]),
        None => filter,
    }
}
