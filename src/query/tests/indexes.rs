//! Index keys, bounds and partial filters, checked against the matcher on random input.

use fastrand::Rng;
use serde_json::{Value as Json, json};

use crate::doc;
use crate::query::testing::{context, from_json};
use crate::query::{Filter, KeyPattern, Keys};
use crate::value::{Collation, DocBuf};

const PATHS: &[&str] = &["a", "a", "b", "a.b", "a.b", "a.a", "a.0", "a.0.b", "a.b.a", "a.b.1"];

fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

fn value(rng: &mut Rng, depth: u32, arrays: bool) -> Json {
    match rng.u8(..if depth == 0 { 6 } else { 12 }) {
        0..3 => json!(rng.i32(0..3)),
        3 => json!(pick(rng, &["", "a", "ab", "b"])),
        4 => Json::Null,
        5 => pick(rng, &[json!({"$minKey": 1}), json!({"$maxKey": 1}), json!({"$numberDouble": "NaN"}), json!(1.5)]),
        6..9 if arrays => (0..rng.u8(..3)).map(|_| value(rng, depth - 1, arrays)).collect(),
        _ => document(rng, depth - 1, arrays),
    }
}

fn document(rng: &mut Rng, depth: u32, arrays: bool) -> Json {
    let fields =
        ["a", "b"].into_iter().filter_map(|name| (rng.u8(..4) > 0).then_some((name, value(rng, depth, arrays))));
    fields.collect()
}

fn operators(rng: &mut Rng, depth: u32) -> Json {
    match rng.u8(..if depth == 0 { 10 } else { 14 }) {
        0..6 => json!({pick(rng, &["$eq", "$eq", "$ne", "$lt", "$lte", "$gt", "$gte"]): value(rng, 1, true)}),
        6 => json!({pick(rng, &["$in", "$nin", "$all"]): [value(rng, 1, true), value(rng, 0, true)]}),
        7 => json!({"$exists": rng.bool()}),
        8 => json!({"$type": pick(rng, &["number", "int", "null", "object", "array", "minKey", "undefined"])}),
        9 => pick(rng, &[json!({"$regex": "^a"}), json!({"$regex": "b"}), json!({"$gt": 0, "$lt": 2})]),
        10 => json!({"$not": operators(rng, depth - 1)}),
        11 => json!({"$elemMatch": operators(rng, depth - 1)}),
        _ => json!({"$elemMatch": {"a": operators(rng, depth - 1), "b": operators(rng, depth - 1)}}),
    }
}

fn filter(rng: &mut Rng, paths: &[&str], depth: u32) -> Json {
    match rng.u8(..if depth == 0 { 1 } else { 6 }) {
        0..3 => json!({if rng.u8(..5) == 0 { "a" } else { pick(rng, paths) }: operators(rng, 2)}),
        _ => {
            let branches = [filter(rng, paths, depth - 1), filter(rng, paths, depth - 1)];
            json!({pick(rng, &["$and", "$and", "$or", "$nor"]): branches})
        }
    }
}

fn keys_of(pattern: &KeyPattern, doc: &DocBuf, sparse: bool) -> Option<Keys> {
    let mut keys = Keys::default();
    pattern.write_keys(doc.as_doc(), sparse, Collation::BINARY, &mut keys).ok().map(|()| keys)
}

#[test]
fn bounds_hold_every_match_and_exact_means_exact() {
    let (rng, context) = (&mut Rng::with_seed(7), context());
    let (mut narrowed, mut exact) = (0, 0);
    for _ in 0..1500 {
        let paths = [pick(rng, PATHS), pick(rng, PATHS)];
        let kinds = [json!(1), json!(1), json!(-1), json!(-1), json!("hashed")];
        let spec = from_json(paths[..rng.usize(1..3)].iter().map(|&path| (path, pick(rng, &kinds))).collect());
        let Ok(pattern) = KeyPattern::parse(spec.as_doc()) else { continue };
        let (sparse, arrays) = (rng.u8(..4) == 0, rng.u8(..4) > 0);
        let docs = (0..30).map(|_| from_json(document(rng, 3, arrays)));
        let docs: Vec<_> = docs.filter_map(|doc| Some((keys_of(&pattern, &doc, sparse)?, doc))).collect();
        let multikey = docs.iter().fold(0, |mask, (keys, _)| mask | keys.multikey);
        for _ in 0..30 {
            let source = from_json(filter(rng, &paths, 2));
            let filter = Filter::compile(source.as_doc(), &context).unwrap();
            let conjuncts = filter.conjuncts();
            let bounds = pattern.bounds(conjuncts, multikey, sparse, Collation::BINARY);
            assert!(bounds.ranges.windows(2).all(|pair| pair[0].end <= pair[1].start), "{spec:?} {source:?}");
            for (keys, doc) in &docs {
                let is_inside = |key: &[u8]| bounds.ranges.iter().any(|r| r.contains(&[key, &[0xFF; 6]].concat()));
                if keys.iter().any(is_inside) {
                    for (conjunct, _) in conjuncts.iter().zip(&bounds.exact).filter(|(_, exact)| **exact) {
                        assert!(conjunct.matches(doc.as_doc()).unwrap(), "not exact: {spec:?} {source:?} {doc:?}");
                        exact += 1;
                    }
                } else if !keys.is_empty() || pattern.is_sparse_safe(conjuncts) {
                    assert!(!filter.matches(doc.as_doc()).unwrap(), "missed: {spec:?} {source:?} {doc:?}");
                    narrowed += 1;
                }
            }
        }
    }
    assert!(narrowed > 50_000 && exact > 10_000, "{narrowed} {exact}");
}

#[test]
fn an_implied_filter_matches_whatever_the_first_does() {
    let (rng, context) = (&mut Rng::with_seed(8), context());
    let docs: Vec<_> = (0..200).map(|_| from_json(document(rng, 3, true))).collect();
    let mut implied = 0;
    for _ in 0..40_000 {
        let paths = [pick(rng, PATHS)];
        let sources = [1, 0].map(|depth| from_json(filter(rng, &paths, depth)));
        let [query, partial] = sources.each_ref().map(|source| Filter::compile(source.as_doc(), &context).unwrap());
        if partial.check_partial().is_ok() && query.implies(&partial) {
            implied += 1;
            for doc in docs.iter().filter(|doc| query.matches(doc.as_doc()).unwrap()) {
                assert!(partial.matches(doc.as_doc()).unwrap(), "{sources:?} {doc:?}");
            }
        }
    }
    assert!(implied > 500, "{implied}");
}

#[test]
fn fields_of_one_array_pair_up_and_two_arrays_are_refused() {
    let pattern = KeyPattern::parse(doc! {"a.x": 1, "a.y": -1, "b": 1}.as_doc()).unwrap();
    let doc = doc! {"a": [{"x": 2, "y": 1}, {"x": 1}, {"x": 1.0}], "b": "k"};
    let keys = keys_of(&pattern, &doc, false).unwrap();
    let values: Vec<_> = keys.iter().map(|key| pattern.key_values(doc.as_doc(), key, Collation::BINARY)).collect();
    assert_eq!(values, [doc! {"a.x": 1, "a.y": null, "b": "k"}, doc! {"a.x": 2, "a.y": 1, "b": "k"}]);
    assert_eq!(keys.multikey, 0b011);

    let parallel = doc! {"a": [], "b": [1]};
    let error = pattern.write_keys(parallel.as_doc(), false, Collation::BINARY, &mut Keys::default()).unwrap_err();
    assert_eq!(error.code().number(), 171);
}
