//! Takes the writes that the server has judged out of the outbox, and keeps what they lost.
//!
//! It goes document by document, and follows three versions through each write: the base, the app's own
//! [`Branch`], and the server's if that sent one because the write had not been made on it.

use std::ops::RangeInclusive;

use rustc_hash::{FxHashMap, FxHashSet};

use super::conflict::is_conflict;
use super::kept::{self, nullable};
use super::pending::{self, Branch, borrowed};
use super::replica::Replica;
use crate::catalog::outbox::{self, perform, replay, subject};
use crate::catalog::{BASES, CONFLICTS, OUTBOX, REJECTED, Schema};
use crate::command::call::Call;
use crate::context::Context;
use crate::error::Result;
use crate::store::{Draft, Scan};
use crate::value::{Doc, DocBuf, Fields, Value, Writer, overlay};

/// A document as the server had it just before some writes of this device.
pub struct Theirs {
    pub doc: Option<DocBuf>,
    /// The last of those writes.
    pub last: u64,
    pub schema_version: Option<i64>,
}

/// What a page says of this device's writes.
pub struct Verdicts<'a> {
    /// The server has judged every write up to this one.
    pub counter: u64,
    /// In order: rejected writes with their reason, and without one, inserts that this user may not read.
    outcomes: Vec<(RangeInclusive<u64>, Option<Doc<'a>>)>,
    /// By the first of their writes.
    pub overwritten: FxHashMap<u64, Theirs>,
}

impl<'a> Verdicts<'a> {
    pub fn parse(header: Fields<'a>) -> Result<Verdicts<'a>> {
        let mut outcomes = Vec::new();
        for outcome in header.docs("outcomes")?.unwrap_or_default() {
            let outcome = Fields::new(outcome, "an outcome");
            let numbers = outcome.need("first", Fields::count)?..=outcome.need("last", Fields::count)?;
            outcomes.push((numbers, outcome.doc("reason")?));
        }
        Ok(Verdicts { counter: header.count("seq")?.unwrap_or(0), outcomes, overwritten: FxHashMap::default() })
    }

    fn outcome(&self, number: u64) -> Option<Option<Doc<'a>>> {
        let next = self.outcomes.get(self.outcomes.partition_point(|(numbers, _)| *numbers.end() < number));
        next.filter(|(numbers, _)| numbers.contains(&number)).map(|(_, reason)| *reason)
    }
}

pub async fn confirm(call: &Call<'_>, draft: &mut Draft, mut verdicts: Verdicts<'_>) -> Result<()> {
    // Later writes of documents that have had their turn.
    let mut done = FxHashSet::<u64>::default();
    for number in outbox::confirmed(draft).await? + 1..=verdicts.counter {
        draft.pace(1).await?;
        if done.remove(&number) {
            continue;
        }
        let write = outbox::entry_or_blank(draft, number).await?;
        let (name, id) = subject(write.as_doc());
        let numbers = outbox::pending(draft, &outbox::document_key(name, id), number..verdicts.counter + 1).await?;
        if numbers.first() == Some(&number)
            && let Some(mut replica) = Replica::open(call, draft, name).await?
        {
            confirm_document(&mut replica, id, &numbers, &mut verdicts).await?;
            done.extend(&numbers[1..]);
            continue;
        }
        // A `discard`, or a write that damage has taken, belongs to no document.
        draft.delete(OUTBOX, &number.to_be_bytes()).await?;
        if let Some(reason) = verdicts.outcome(number).flatten() {
            keep_rejection(draft, &mut Branch::default(), number, write.as_doc(), reason).await?;
        }
    }
    Ok(())
}

async fn confirm_document(
    replica: &mut Replica<'_>,
    id: Value<'_>,
    numbers: &[u64],
    verdicts: &mut Verdicts<'_>,
) -> Result<()> {
    let (key, last) = (replica.key(id), numbers[numbers.len() - 1]);
    let later = Scan::new(BASES, outbox::numbered(&key, last + 1..u64::MAX), false);
    let has_later = later.first_key(replica.writer.draft).await?.is_some();
    let is_eventful = |number: &u64| verdicts.outcome(*number).is_some() || verdicts.overwritten.contains_key(number);
    let is_rebased = pending::is_rebased(replica.writer.draft, &key).await?;
    let mut history = None;
    if has_later || is_rebased || numbers.iter().any(is_eventful) {
        history = Some(Box::pin(History::follow(replica, &key, numbers, verdicts)).await?);
    }
    let draft = &mut *replica.writer.draft;
    for number in numbers {
        draft.delete(OUTBOX, &number.to_be_bytes()).await?;
        draft.delete(BASES, &[&key[..], &number.to_be_bytes()].concat()).await?;
        draft.pace(4).await?;
    }
    outbox::seal(draft, &key, last).await?;
    match &history {
        Some(history) if has_later => history.store(draft, &key, last).await?,
        _ => pending::forget(draft, &key).await?,
    }
    match history.filter(|history| history.must_undo) {
        Some(history) => Box::pin(undo(replica, id, history, has_later)).await,
        None => Ok(()),
    }
}

async fn undo(replica: &mut Replica<'_>, id: Value<'_>, history: History, has_later: bool) -> Result<()> {
    if history.has_fallen && replica.holds_files() {
        replica.note_rejected_file(id).await?;
    }
    if has_later {
        replica.rebase(id, history.base).await?
    } else {
        replica.show(id, borrowed(&history.base)).await?
    }
    replica.arm_expiry().await
}

/// One document, after some of its writes.
#[derive(Default)]
struct History {
    base: Option<DocBuf>,
    branch: Branch,
    theirs: Option<Theirs>,
    /// Whether the app reads something other than the base with the remaining writes.
    must_undo: bool,
    /// Whether the insert that the remaining writes build on was rejected.
    has_fallen: bool,
}

impl History {
    async fn follow(
        replica: &mut Replica<'_>,
        key: &[u8],
        numbers: &[u64],
        verdicts: &mut Verdicts<'_>,
    ) -> Result<History> {
        let (base, context) = (pending::base(replica.writer.draft, key).await?.flatten(), replica.writer.context());
        let mut history = History { branch: Branch::from(base.clone()), base, ..History::default() };
        let mut moved_rejection = None;
        for &number in numbers {
            let draft = &mut *replica.writer.draft;
            history.branch = Branch::take(draft, key, number).await?.unwrap_or(history.branch);
            history.theirs = verdicts.overwritten.remove(&number).or(history.theirs).filter(|it| number <= it.last);
            let write = outbox::entry_or_blank(draft, number).await?;
            let (write, outcome, seen) = (write.as_doc(), verdicts.outcome(number), history.branch.doc.take());
            history.branch.doc = perform(write, borrowed(&seen), &context);
            draft.pace(4 + borrowed(&seen).map_or(0, |doc| doc.bytes().len() / 512)).await?;
            if write.get("insert").is_some() {
                history.has_fallen = outcome.flatten().is_some();
            }
            // The server may have rejected a write before a migration moved its work into this later one.
            let is_skip = write.get("skip").is_some();
            if is_skip && write.get("converted").is_some() {
                moved_rejection = moved_rejection.or(outcome.flatten());
            } else if let (Some(reason), None) = (moved_rejection.take(), outcome.flatten()) {
                keep_rejection(draft, &mut history.branch, number, write, reason).await?;
            }
            if let Some(Some(reason)) = outcome {
                if write.get("seed").is_some() {
                    history.must_undo = true;
                } else if !is_skip && !replica.keeps_rejected(write).await? {
                    keep_rejection(replica.writer.draft, &mut history.branch, number, write, reason).await?;
                    history.must_undo = true;
                }
                continue;
            }
            history.base = match outcome {
                // The server took an insert that this user may not read.
                Some(_) => None,
                None if history.base == seen => history.branch.doc.clone(),
                None => replay(write, borrowed(&history.base), &context),
            };
            history.must_undo |= outcome.is_some();
            let seen = seen.filter(|_| write.get("insert").is_none());
            history.keep_conflict(draft, write, &seen).await?;
            // An upsert that changed nothing there causes no event, so this is all that tells of the document it met.
            if let Some(Theirs { doc, .. }) = history.theirs.as_ref().filter(|_| write.get("insert").is_some()) {
                (history.base, history.must_undo) = (doc.clone(), true);
            }
        }
        Ok(history)
    }

    /// For an accepted write that was made on `seen`.
    async fn keep_conflict(&mut self, draft: &mut Draft, write: Doc<'_>, seen: &Option<DocBuf>) -> Result<()> {
        let Branch { doc: mine, conflict, .. } = &mut self.branch;
        if let (Some(number), Some(entry)) = (*conflict, kept::get(draft, CONFLICTS, *conflict).await?) {
            kept::put(draft, CONFLICTS, number, &overlay(entry.as_doc(), &[("mine", nullable(mine))])).await?;
        }
        let Some(server) = &mut self.theirs else { return Ok(()) };
        let (theirs, context) = (server.doc.take(), Context::new(draft.host().clone()));
        // Had the document expired on the server too, the write would not have met it.
        let write = overlay(write, &[("displaced", Value::Null)]);
        let write = write.as_doc();
        server.doc = replay(write, borrowed(&theirs), &context);
        let own_version = Schema::of(draft).await?.version;
        // The server applied this write as it was before a migration converted it, so what it did is no longer known.
        let is_unknown = write.get("converted").is_some() && server.schema_version.unwrap_or(0) < own_version;
        let (on_device, on_server) = ([seen, &*mine].map(borrowed), [&theirs, &server.doc].map(borrowed));
        if theirs.is_none() || !(is_unknown || is_conflict(write, on_device, on_server)) {
            return Ok(());
        }
        // An earlier entry of this branch will do if its version of theirs has what this write destroys.
        if let Some(entry) = kept::get(draft, CONFLICTS, *conflict).await? {
            let listed = entry.as_doc().get("theirs").and_then(|listed| listed.as_doc());
            let overwritten = replay(write, listed, &context);
            if listed == on_server[0]
                || !(is_unknown || is_conflict(write, [listed, borrowed(&overwritten)], on_server))
            {
                return Ok(());
            }
        }
        let (name, id) = subject(write);
        let details = |entry: &mut Writer| {
            entry.field("c", name).field("id", id).field("schemaVersion", server.schema_version.unwrap_or(own_version));
            entry.field("base", nullable(seen)).field("mine", nullable(mine)).field("theirs", nullable(&theirs));
        };
        *conflict = Some(kept::add(draft, CONFLICTS, &details).await?);
        Ok(())
    }

    /// Stores what the writes after `last` will need.
    async fn store(&self, draft: &mut Draft, key: &[u8], last: u64) -> Result<()> {
        pending::set_base(draft, key, borrowed(&self.base)).await?;
        let Branch { doc, rejection, conflict } = &self.branch;
        if *doc != self.base || rejection.or(*conflict).is_some() {
            self.branch.store(draft, key, last).await?;
        }
        // The server forgets a rejection once it is confirmed, so from now on these writes must say so themselves.
        for number in if self.has_fallen { pending::numbers(draft, key).await? } else { Vec::new() } {
            if outbox::entry(draft, number).await?.is_some_and(|write| write.as_doc().get("insert").is_some()) {
                break;
            }
            outbox::seal(draft, key, number).await?;
            outbox::annotate(draft, number, "orphan", true.into()).await?;
            draft.pace(4).await?;
        }
        Ok(())
    }
}

/// A branch has one entry: its first rejected write with the reason, and the document after the last.
async fn keep_rejection(
    draft: &mut Draft,
    branch: &mut Branch,
    number: u64,
    write: Doc<'_>,
    reason: Doc<'_>,
) -> Result<()> {
    let first = match kept::get(draft, REJECTED, branch.rejection).await? {
        Some(earlier) => earlier,
        None => DocBuf::build(|first| _ = first.extend(write).extend(reason).field("seq", number)),
    };
    // Under a new number, so that an app which dismisses the entry that it has read does not lose this version.
    if let Some(earlier) = branch.rejection {
        kept::remove(draft, earlier).await?;
    }
    let entry = overlay(first.as_doc(), &[("document", nullable(&branch.doc)), ("lastSeq", number.into())]);
    branch.rejection = Some(kept::add(draft, REJECTED, &|out| _ = out.extend(entry.as_doc())).await?);
    Ok(())
}
