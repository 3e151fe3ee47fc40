//! The inner loops of a query: fetch each document of a source, test it, and offer it to the caller.

use memchr::memmem::Finder;

use super::narrow::Narrowing;
use super::ranked::Ranking;
use super::sieve::Sieve;
use super::source::Ids;
use super::{Flow, Row, Visit};
use crate::catalog::{Record, RecordId};
use crate::error::Result;
use crate::expr::Meta;
use crate::query::Filter;
use crate::store::{Run, Scan, TreeId, View};
use crate::value::DocBuf;

/// After this many searches in one leaf that passed over nothing, its other documents are simply tested.
const MAX_VAIN_SEARCHES: usize = 4;

pub struct Offer<'a, 'v> {
    pub test: &'a Filter,
    pub ranking: Option<&'a Ranking>,
    pub visit: Visit<'v>,
    pub view: &'a View,
    /// How many were examined.
    pub docs: u64,
    pub keys: u64,
}

/// Why a loop that cannot await has stopped.
enum Stop {
    End,
    Enough,
    Breathe,
    /// At a GridFS chunk whose data must be read first.
    Chunk,
}

fn steps(bytes: &[u8]) -> usize {
    1 + bytes.len() / 4096
}

impl Offer<'_, '_> {
    #[inline(always)]
    fn matched(&mut self, id: RecordId, record: Record) -> Result<Flow> {
        let meta = self.ranking.map_or(Ok(Meta::NONE), |ranking| ranking.meta(id, record.doc))?;
        (self.visit)(Row { id, record, meta })
    }

    /// `whole` stands in for the record's document.
    fn one(&mut self, id: RecordId, record: Record, whole: Option<DocBuf>) -> Result<Flow> {
        self.docs += 1;
        let record = Record { doc: whole.as_ref().map_or(record.doc, DocBuf::as_doc), ..record };
        if self.test.matches(record.doc)? { self.matched(id, record) } else { Ok(Flow::More) }
    }

    /// Says whether the scan has ended.
    pub async fn scanned(
        &mut self,
        tree: TreeId,
        scan: &mut Scan,
        narrowing: Option<&Narrowing>,
        sieve: Option<&Sieve>,
        reads_chunks: bool,
    ) -> Result<bool> {
        while let Some(run) = scan.peek(self.view).await? {
            let extract = narrowing.and_then(|narrowing| narrowing.of(self.view, tree, &run));
            let tested = extract.as_ref().unwrap_or(&run);
            let whole = narrowing.filter(|narrowing| extract.is_some() && !narrowing.serves_caller).map(|_| &run);
            let finder = sieve.filter(|_| tested.can_be_searched()).map(|sieve| sieve.finder(tested));
            let mut done = 0;
            let flow = loop {
                match self.entries(tested, whole, finder, &mut done, reads_chunks)? {
                    Stop::End => break Flow::More,
                    Stop::Enough => break Flow::Enough,
                    Stop::Breathe => self.view.breathe().await?,
                    Stop::Chunk => {
                        scan.pass(&run, done);
                        let (key, bytes) = run.entry(done);
                        done += 1;
                        let data = match Record::read(bytes).assembled(self.view, tree).await {
                            Ok(data) => data,
                            Err(error) => {
                                self.view.skip_damage(error)?;
                                continue;
                            }
                        };
                        if self.one(RecordId::ending(key), Record::read(bytes), data)? == Flow::Enough {
                            break Flow::Enough;
                        }
                    }
                }
            };
            scan.pass(tested, done);
            if flow == Flow::Enough {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Goes on through `tested` from `done`. A match is offered from `whole`, if that is given.
    #[inline(never)]
    fn entries(
        &mut self,
        tested: &Run,
        whole: Option<&Run>,
        mut finder: Option<&Finder>,
        done: &mut usize,
        reads_chunks: bool,
    ) -> Result<Stop> {
        let (is_always, mut vain_searches) = (self.test.is_always(), 0);
        while *done < tested.len() {
            if let Some(searching) = finder {
                let skipped = tested.first_holding(searching, *done) - *done;
                (*done, self.docs) = (*done + skipped, self.docs + skipped as u64);
                vain_searches += usize::from(skipped == 0);
                finder = finder.filter(|_| vain_searches < MAX_VAIN_SEARCHES);
                if *done == tested.len() {
                    let is_due = self.view.count_steps(tested.len() / 8 + steps(tested.entry(0).1));
                    return Ok(if is_due { Stop::Breathe } else { Stop::End });
                }
            }
            let index = *done;
            let (key, bytes) = tested.entry(index);
            let record = Record::read(bytes);
            if reads_chunks && record.slice.is_some() {
                return Ok(Stop::Chunk);
            }
            (*done, self.docs) = (index + 1, self.docs + 1);
            if is_always || self.test.matches(record.doc)? {
                let record = whole.map_or(record, |whole| Record::read(whole.entry(index).1));
                if self.matched(RecordId::ending(key), record)? == Flow::Enough {
                    return Ok(Stop::Enough);
                }
            }
            if self.view.count_steps(steps(bytes)) {
                return Ok(Stop::Breathe);
            }
        }
        Ok(Stop::End)
    }

    /// Says whether the ids have ended.
    pub async fn listed(&mut self, tree: TreeId, ids: &mut Ids, reads_chunks: bool) -> Result<bool> {
        let view = self.view;
        while let Some(id) = ids.peek(view).await? {
            match self.cached(tree, ids, reads_chunks)? {
                Some(Flow::Enough) => return Ok(false),
                Some(Flow::More) => {}
                None => {
                    Box::pin(view.prefetch(tree, &mut ids.queue.iter().map(|id| &id.0[..]))).await;
                    let entry = Box::pin(view.get(tree, &id.0)).await?;
                    let (mut record, mut whole) = (entry.as_ref().map(|entry| Record::read(entry.value())), None);
                    if let Some(chunk) = record.filter(|_| reads_chunks && !ids.was_used(id)) {
                        match chunk.assembled(view, tree).await {
                            Ok(data) => whole = data,
                            Err(error) => record = view.skip_damage(error).map(|()| None)?,
                        }
                    }
                    if self.next_listed(ids, record, whole)? == Flow::Enough {
                        return Ok(false);
                    }
                }
            }
            view.pace(1).await?;
        }
        Ok(true)
    }

    /// Uses up the next id, and offers its record unless that is gone or has come up before.
    #[inline(always)]
    fn next_listed(&mut self, ids: &mut Ids, record: Option<Record>, whole: Option<DocBuf>) -> Result<Flow> {
        let id = ids.queue[0];
        self.keys += 1;
        let is_first_use = ids.use_up(id);
        record.filter(|_| is_first_use).map_or(Ok(Flow::More), |record| self.one(id, record, whole))
    }

    /// Offers a few of the next documents that can be had without waiting; `None` if the very next cannot.
    #[inline(never)]
    fn cached(&mut self, tree: TreeId, ids: &mut Ids, reads_chunks: bool) -> Result<Option<Flow>> {
        let (mut flow, view) = (None, self.view);
        for entry in view.get_many_cached(tree, &mut ids.queue.iter().map(|id| &id.0[..])) {
            let record = entry.as_ref().map(|entry| Record::read(entry.value()));
            if reads_chunks && record.is_some_and(|record| record.slice.is_some()) {
                break;
            }
            flow = Some(self.next_listed(ids, record, None)?);
            if flow == Some(Flow::Enough) || view.count_steps(record.map_or(1, |record| steps(record.doc.bytes()))) {
                break;
            }
        }
        Ok(flow)
    }
}
