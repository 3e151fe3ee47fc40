//! The queries that only a text or `2dsphere` index can answer, and that give each document a score or a distance.

use std::rc::Rc;

use super::geo::Nearest;
use super::text::Scored;
use super::{Hint, Query};
use crate::bail;
use crate::catalog::{Collection, RecordId};
use crate::error::Result;
use crate::expr::Meta;
use crate::query::{Filter, TextQuery};
use crate::sorter::Sorter;
use crate::store::View;
use crate::value::Doc;

pub enum Ranking {
    Text(Scored),
    Near(Nearest),
    TextBranch(Branch),
}

/// `$text` in a branch of `$or`. The ordinary plan finds the documents, and they are scored one by one.
pub struct Branch {
    text: Rc<TextQuery>,
    filter: Filter,
}

impl Branch {
    /// A document that only another branch matches has no score.
    fn score(&self, doc: Doc) -> Result<Option<f64>> {
        if self.filter.matches(doc)? { self.text.score(doc) } else { Ok(None) }
    }
}

impl Ranking {
    /// `None` for an ordinary query.
    pub fn of(collection: &Collection, query: &Query) -> Result<Option<Box<Ranking>>> {
        let (mut texts, mut nears) = (Vec::new(), 0);
        query.filter.contains(&mut |part| {
            texts.extend(if let Filter::Text(text) = part { Some(text.clone()) } else { None });
            nears += usize::from(part.as_near().is_some());
            false
        });
        if texts.len() + nears > 1 {
            bail!(BadValue, "a filter may have only one $text or $near");
        }
        Ok(Some(Box::new(match (texts.pop(), &query.hint) {
            (None, _) if nears == 0 => return Ok(None),
            (None, Some(Hint::Natural { .. })) => bail!(BadValue, "$near cannot go with $natural"),
            (None, _) => Ranking::Near(Nearest::new(collection, query)?),
            (Some(_), Some(_)) => bail!(BadValue, "$text cannot go with a hint or a sort by $natural"),
            (Some(text), None) => {
                let conjuncts = query.filter.conjuncts_beside_text();
                let scored = Scored::new(collection, &conjuncts, text.clone())?;
                let is_conjunct = query.filter.conjuncts().iter().any(|part| matches!(part, Filter::Text(_)));
                if is_conjunct {
                    Ranking::Text(scored)
                } else {
                    Ranking::TextBranch(Branch { text, filter: Filter::all(conjuncts) })
                }
            }
        })))
    }

    /// The position of the index that gives the documents, and the server's name for that stage.
    pub fn source(&self) -> Option<(usize, &'static str)> {
        match self {
            Ranking::Text(scored) => Some((scored.index, "TEXT_MATCH")),
            Ranking::Near(nearest) => Some((nearest.index, "GEO_NEAR_2DSPHERE")),
            Ranking::TextBranch(_) => None,
        }
    }

    /// The next record ids, best first. At most `wanted` of them will be taken, if that is known.
    pub async fn more(&mut self, view: &View, collection: &Collection, wanted: Option<u64>) -> Result<Option<Sorter>> {
        match self {
            Ranking::Text(scored) => scored.more(view, collection, wanted).await,
            Ranking::Near(nearest) => nearest.more(view, collection).await,
            Ranking::TextBranch(_) => Ok(None),
        }
    }

    pub fn memory(&self) -> usize {
        match self {
            Ranking::Text(scored) => scored.memory(),
            Ranking::Near(nearest) => nearest.memory(),
            Ranking::TextBranch(_) => 0,
        }
    }

    pub fn meta(&self, id: RecordId, doc: Doc) -> Result<Meta> {
        Ok(match self {
            Ranking::Text(scored) => Meta { text_score: scored.score(id), ..Meta::NONE },
            Ranking::Near(nearest) => Meta { geo_distance: nearest.distance(doc), ..Meta::NONE },
            Ranking::TextBranch(branch) => Meta { text_score: branch.score(doc)?, ..Meta::NONE },
        })
    }
}

/// Adds a record id to a sorter that puts lesser ranks first, and equal ones in the order of insertion.
pub fn push_ranked(sorter: &mut Sorter, rank: u64, id: RecordId) -> Result<()> {
    let mut key = [0; 8 + RecordId::LEN];
    key[..8].copy_from_slice(&rank.to_be_bytes());
    key[8..].copy_from_slice(&id.0);
    sorter.push(&key, &id.0)
}
