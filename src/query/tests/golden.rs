//! Runs the transcripts in `tests/golden/query`, whose answers were recorded from mongod 8.3.
//!
//! `docs [...]` sets the collection; a document's `_id` is its position unless it has one. Any other line is
//! `verb {arguments} => answer`, where the answer to a failure is its code. Values are Extended JSON.

use serde_json::{Value as Json, json};

use crate::context::Context;
use crate::error::Result;
use crate::expr::Meta;
use crate::query::testing::{context, from_json};
use crate::query::{Filter, Projection, Sort};
use crate::update::Update;
use crate::value::{Collation, Doc, DocBuf, Value, Writer};

fn run(verb: &str, arguments: Doc, docs: &[DocBuf]) -> Result<DocBuf> {
    let argument = |name| arguments.get(name).and_then(|value| value.as_doc()).unwrap_or(Doc::EMPTY);
    let context = Context { collation: Collation::parse(argument("collation"))?, ..context() };
    let filter = Filter::compile(if verb == "match" { arguments } else { argument("filter") }, &context)?;
    let sort = Sort::compile(argument("sort"), &context)?;
    let mut found = Vec::new();
    for doc in docs.iter().map(DocBuf::as_doc) {
        if filter.matches(doc)? {
            let mut key = Vec::new();
            sort.write_key(doc, &mut key)?;
            found.push((key, doc));
        }
    }
    found.sort_by(|a, b| a.0.cmp(&b.0));
    let mut answer = Writer::array();
    if let Some(update) = arguments.get("update").filter(|_| verb == "update") {
        let update = Update::compile(update, arguments.get("arrayFilters").and_then(|v| v.as_array()), &context)?;
        for (_, doc) in &found {
            answer.item(update.apply(*doc, &filter)?.as_doc());
        }
        if found.is_empty() && arguments.get("upsert").is_some() {
            answer.item(update.upsert(&filter, &|| [0; 12])?.as_doc());
        }
    } else if arguments.get("projection").is_some() {
        let projection = Projection::compile(argument("projection"), &context)?;
        for (_, doc) in found {
            projection.write(doc, &filter, &Meta::NONE, answer.begin_doc(""))?;
            answer.end();
        }
    } else {
        found.iter().for_each(|(_, doc)| _ = answer.item(doc.get("_id").unwrap()));
    }
    Ok(answer.finish())
}

fn parse(text: &str) -> Json {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}: {text}"))
}

fn with_id(position: usize, fields: &Json) -> DocBuf {
    let mut doc = json!({"_id": position});
    doc.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    from_json(doc)
}

#[test]
fn transcripts_give_the_recorded_answers() {
    let folder = std::env::var("QUERY_TRANSCRIPTS").unwrap_or("tests/golden/query".into());
    let (mut failures, mut cases) = (0, 0);
    for file in std::fs::read_dir(folder).unwrap() {
        let mut docs = Vec::new();
        let text = std::fs::read_to_string(file.unwrap().path()).unwrap();
        for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let (verb, rest) = line.split_once(' ').unwrap();
            let Some((arguments, expected)) = rest.rsplit_once(" => ") else {
                docs = parse(rest).as_array().unwrap().iter().enumerate().map(|(at, doc)| with_id(at, doc)).collect();
                continue;
            };
            let expected = from_json(json!({"answer": parse(expected)}));
            let answer = run(verb, from_json(parse(arguments)).as_doc(), &docs);
            let actual =
                answer.as_ref().map_or_else(|error| error.code().number().into(), |ok| Value::Array(ok.as_doc()));
            cases += 1;
            if !actual.is_identical(&expected.as_doc().get("answer").unwrap()) {
                failures += 1;
                println!("{line}\n   got {actual} from {:?}", &docs[..docs.len().min(8)]);
            }
        }
    }
    assert!(failures == 0 && cases > 0, "{failures} of {cases} failed");
}
