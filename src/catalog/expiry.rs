//! TTL indexes. A document has expired from the moment that its time is up, whether or not it is deleted yet:
//! writers delete expired documents before they start, and readers leave them out.
//!
//! In a synced collection it is deleted only once the server's clock agrees, since the device's may be wrong and the
//! server would not send it again. Until then it stays, hidden, and writers step around it.

use super::{Collection, CollectionWriter, Index, Record, RecordId, SYNC_STATE};
use crate::context::Context;
use crate::error::Result;
use crate::query::{Filter, KeyKind};
use crate::store::{Draft, KeyRange, Scan, View};
use crate::value::{Collation, DocBuf, Value, key};

const SERVER_TIME: &[u8] = b"time";

/// The device has every change that the server made up to `time`.
pub async fn set_server_time(draft: &mut Draft, time: i64) -> Result<()> {
    draft.put(SYNC_STATE, SERVER_TIME, &time.to_be_bytes()).await
}

impl Index {
    fn is_descending(&self) -> bool {
        self.pattern.fields[0].kind == KeyKind::Descending
    }

    /// The entries whose key is a date from `earliest` to `latest`, earliest first.
    fn dates(&self, earliest: i64, latest: i64) -> Scan {
        let mut ends = [earliest, latest].map(|millis| key::of(Value::Date(millis), Collation::BINARY));
        if self.is_descending() {
            ends.reverse();
            ends.iter_mut().for_each(|end| key::invert(end));
        }
        let [start, last] = ends;
        Scan::new(self.tree, KeyRange { start, ..KeyRange::starting_with(&last) }, self.is_descending())
    }

    async fn first_date_from(&self, view: &View, earliest: i64) -> Result<Option<i64>> {
        let Some(mut entry) = self.dates(earliest, i64::MAX).first_key(view).await? else { return Ok(None) };
        if self.is_descending() {
            key::invert(&mut entry);
        }
        Ok(key::read_date(&entry))
    }
}

impl Collection {
    fn ttl_indexes(&self) -> impl Iterator<Item = (&Index, i64)> {
        self.indexes.iter().filter_map(|index| Some((index, index.expire_after_millis?)))
    }

    pub fn can_expire(&self) -> bool {
        self.ttl_indexes().next().is_some()
    }

    /// The latest expiry that may lead to a delete.
    async fn deletable_until(&self, view: &View) -> Result<i64> {
        if !self.is_synced {
            return Ok(i64::MAX);
        }
        let time = view.get(SYNC_STATE, SERVER_TIME).await?;
        Ok(time.and_then(|time| time.value().first_chunk().copied()).map_or(i64::MIN, i64::from_be_bytes))
    }

    /// When the first document is to be deleted, or was.
    pub async fn next_deletion(&self, view: &View) -> Result<Option<i64>> {
        let Some(expiry) = self.first_expiry_from(view, i64::MIN).await? else { return Ok(None) };
        Ok((expiry <= self.deletable_until(view).await?).then_some(expiry))
    }

    /// When the first document expires, or did, among those that do so at `time` or later.
    pub async fn first_expiry_from(&self, view: &View, time: i64) -> Result<Option<i64>> {
        let mut next = None;
        for (index, lifetime) in self.ttl_indexes() {
            let date = index.first_date_from(view, time.saturating_sub(lifetime)).await?;
            let expiry = date.map(|date| date.saturating_add(lifetime));
            next = next.into_iter().chain(expiry).min();
        }
        Ok(next)
    }

    /// A filter for the documents that have not expired by `now`, or `None` if that is all of them.
    pub async fn unexpired(&self, view: &View, now: i64) -> Result<Option<Filter>> {
        if !self.can_expire()
            || Box::pin(self.first_expiry_from(view, i64::MIN)).await?.is_none_or(|expiry| expiry > now)
        {
            return Ok(None);
        }
        let (context, mut expired) = (Context::new(view.host().clone()), Vec::new());
        for (index, lifetime) in self.ttl_indexes() {
            let path = index.pattern.fields[0].path.as_str();
            let is_old = DocBuf::build(|old| {
                _ = old.begin_doc(path).field("$lte", Value::Date(now.saturating_sub(lifetime))).end()
            });
            let is_old = Filter::compile(is_old.as_doc(), &context)?;
            expired.push(Filter::all(index.partial.iter().cloned().chain([is_old]).collect()));
        }
        Ok(Some(Filter::any(expired).negated()))
    }

    /// Whether all the documents that have `key` in `index` have expired by `now`.
    pub(super) async fn have_expired(&self, view: &View, index: &Index, key: &[u8], now: i64) -> Result<bool> {
        let Some(unexpired) = self.unexpired(view, now).await? else { return Ok(false) };
        let mut holders = Scan::new(index.tree, KeyRange::starting_with(key), false);
        while let Some(run) = holders.next(view).await? {
            for (entry, _) in run.entries() {
                if let Some(record) = view.get(self.tree, &RecordId::ending(entry).0).await?
                    && unexpired.matches(Record::read(record.value()).doc)?
                {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}

impl CollectionWriter<'_> {
    pub(super) async fn delete_expired(&mut self) -> Result<()> {
        let collection = self.collection.clone();
        let until = self.now.min(collection.deletable_until(self.draft).await?);
        for (index, lifetime) in collection.ttl_indexes() {
            let mut scan = index.dates(i64::MIN, until.saturating_sub(lifetime));
            while let Some(run) = scan.next(self.draft).await? {
                for (entry, _) in run.entries() {
                    self.delete(RecordId::ending(entry)).await?;
                }
            }
        }
        Ok(())
    }
}
