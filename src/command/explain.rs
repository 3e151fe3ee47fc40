//! `explain`: how a command finds its documents, and what that costs. A write is planned and searched, but not made.

use super::call::Call;
use super::find::select;
use super::statements::{Statement, parse_targets};
use super::{aggregate, derived, find_and_modify, write};
use crate::bail;
use crate::error::Result;
use crate::plan::{Examined, Flow, Rows};
use crate::store::View;
use crate::value::{Doc, DocBuf, Fields, Writer};

pub async fn explain(outer: &Call<'_>, view: &View) -> Result<Writer> {
    let fields = outer.allow(&["verbosity"])?;
    let runs =
        fields.word("verbosity", &["queryPlanner", "executionStats", "allPlansExecution"])? != Some("queryPlanner");
    let call = &Call::new(outer.engine, fields.need("explain", Fields::doc)?, &[]);
    let (collection, query, writes) = match call.name {
        "find" | "count" | "distinct" => {
            let selection = select(call, view).await?;
            if let Some(run) = derived::selected(call, &selection)? {
                return Box::pin(aggregate::explain_run(call, view, run, call.target()?, runs)).await;
            }
            (selection.collection, selection.query, None)
        }
        "aggregate" => return Box::pin(aggregate::explain(call, view, runs)).await,
        "findAndModify" => {
            let collection = call.collection(view, call.target()?).await?;
            let query = find_and_modify::parse_target(call, &call.context_for(call.fields, collection.as_deref())?)?;
            (collection, query, Some(if call.fields.loose_flag("remove")? { "DELETE" } else { "UPDATE" }))
        }
        "update" | "delete" => {
            let [statement @ (Statement::Update(fields) | Statement::Delete(fields))] =
                write::parse_statements(call)?[..]
            else {
                bail!(InvalidLength, "explain takes a write with one statement");
            };
            let collection = call.collection(view, call.target()?).await?;
            let query = parse_targets(statement, &call.context_for(fields, collection.as_deref())?)?;
            (collection, query, Some(if call.name == "delete" { "DELETE" } else { "UPDATE" }))
        }
        other => bail!(IllegalOperation, "cannot explain '{other}'"),
    };

    let started = view.host().monotonic();
    let mut rows = match collection {
        Some(collection) => Some(Rows::plan(view, collection, query, call.context.now).await?),
        None => None,
    };
    let mut returned = 0;
    match rows.as_mut().filter(|_| runs) {
        Some(rows) if call.name == "count" => returned = rows.count(view).await?,
        Some(rows) => {
            let mut tally = |_: crate::plan::Row| {
                returned += 1;
                Ok(Flow::More)
            };
            rows.each(view, &mut tally).await?;
        }
        None => {}
    }
    let mut plan = winning_plan(rows.as_ref());
    if let Some(stage) = writes {
        plan = DocBuf::build(|write| _ = write.field("stage", stage).field("inputStage", plan.as_doc()));
    }
    let mut reply = Writer::new();
    describe_plan(&mut reply, &call.namespace(call.target()?), plan.as_doc());
    if runs {
        let examined = rows.map(|rows| rows.examined).unwrap_or_default();
        describe_execution(&mut reply, returned, examined, view.host().monotonic() - started);
    }
    reply.field("command", call.fields.doc);
    Ok(reply)
}

/// `None` stands for a collection that does not exist.
pub fn winning_plan(rows: Option<&Rows>) -> DocBuf {
    rows.map_or_else(|| DocBuf::build(|plan| _ = plan.field("stage", "EOF")), Rows::describe)
}

pub fn describe_plan(out: &mut Writer, namespace: &str, plan: Doc) {
    out.begin_doc("queryPlanner").field("namespace", namespace).field("winningPlan", plan).end();
}

pub fn describe_execution(out: &mut Writer, returned: u64, examined: Examined, millis: f64) {
    out.begin_doc("executionStats").field("executionSuccess", true).field("nReturned", returned);
    out.field("executionTimeMillis", millis as u64);
    out.field("totalKeysExamined", examined.keys).field("totalDocsExamined", examined.docs).end();
}
