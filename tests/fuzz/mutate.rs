//! Mutations of values, which mostly keep a command valid enough to run, and of bytes, which mostly do not.

use bson::{Bson, DateTime, Decimal128, Document, Regex, Timestamp, bson, doc};
use fastrand::Rng;

use crate::corpus::CORPUS;

const WHOLE: &[i64] = &[0, 1, 2, 7, 31, 32, 33, 63, 64, 100, 255, 1000, 65_536, 1_500_000, 1 << 31, 1 << 32, 1 << 53];
const DOUBLES: &[f64] = &[0.0, 0.5, 1e-320, 1e15, 1e300, f64::MAX, f64::INFINITY, f64::NAN, 9.223372036854776e18];
const DECIMALS: &[&str] = &["NaN", "Inf", "0E+6111", "1E-6176", "0.5", "9.999999999999999999999999999999999E+6144"];
const TEXTS: &str = "|$|$$|.|a.|..|\0|é|𝒳|İ|ß|\u{301}|$a|$$ROOT|$$this|$$value|a.0|a.$|a.$[]|a.$[x]|0|-1|a.1499999|\
    a.99999999999999999999|_id|%|%Y%|%G%V%u|+99:99|America/New_York|(|[|\\|(?<n>a)|(?x) #|a{9999}|\\Q|\\x{110000}|\"|-| ";

pub fn pick<'a, T>(rng: &mut Rng, items: &'a [T]) -> &'a T {
    &items[rng.usize(..items.len())]
}

fn whole(rng: &mut Rng) -> i64 {
    match rng.u8(..8) {
        0 => *pick(rng, &[i64::MAX, i64::MIN, i64::MAX - 1, i64::MIN + 1]),
        1 => rng.i64(..) >> rng.u8(..64),
        _ => (pick(rng, WHOLE) - rng.i64(0..2)) * [1, 1, -1][rng.usize(..3)],
    }
}

fn number(rng: &mut Rng) -> Bson {
    let sign = pick(rng, &["", "-"]);
    match rng.u8(..9) {
        0..3 => Bson::Int32(whole(rng).clamp(i32::MIN.into(), i32::MAX.into()) as i32),
        3..5 => Bson::Int64(whole(rng)),
        5 => Bson::Double(pick(rng, DOUBLES) * if sign.is_empty() { 1.0 } else { -1.0 }),
        6 => format!("{sign}{}", pick(rng, DECIMALS)).parse::<Decimal128>().map_or(Bson::Null, Bson::from),
        7 => format!("{}E{}", whole(rng), rng.i32(-40..40)).parse::<Decimal128>().map_or(Bson::Null, Bson::from),
        _ => Decimal128::from_bytes(rng.u128(..).to_le_bytes()).into(),
    }
}

fn text(rng: &mut Rng, old: &str) -> String {
    let piece = rng.choice(TEXTS.split('|').collect::<Vec<_>>()).unwrap();
    let (before, after) = old.split_at(old.char_indices().nth(rng.usize(..=old.len())).map_or(old.len(), |at| at.0));
    match rng.u8(..12) {
        0..3 => piece.into(),
        3..7 => [before, piece, after].concat(),
        7 => before.into(),
        8 if old.len() < 50 => [old, piece].concat().repeat(*pick(rng, &[2, 99, 201, 5000])),
        9 if old.len() < 50 => vec![old; *pick(rng, &[2, 99, 201, 5000])].join("."),
        10 => [before, &whole(rng).to_string(), after].concat(),
        _ => pick(rng, &CORPUS.names).clone(),
    }
}

fn regex(pattern: String, options: &str) -> Bson {
    let pattern = pattern.replace('\0', "").try_into().unwrap();
    Regex { pattern, options: options.to_owned().try_into().unwrap() }.into()
}

fn any(rng: &mut Rng) -> Bson {
    match rng.u8(..14) {
        0..3 => number(rng),
        3 => text(rng, "a").into(),
        4 => DateTime::from_millis(whole(rng)).into(),
        5 => Timestamp { time: whole(rng) as u32, increment: whole(rng) as u32 }.into(),
        6 => regex(text(rng, "a"), pick(rng, &["", "i", "msx", "z"])),
        7 => crate::support::binary(vec![0xFF; *pick(rng, &[0, 1, 4, 8, 16, 70_000])]),
        8 | 9 => {
            let others = [Bson::Null, Bson::Undefined, Bson::MinKey, Bson::MaxKey, Bson::Symbol("a".into())];
            pick(rng, &[&others[..], &[bson!(true), bson!(false), bson!([]), bson!({}), bson!([[]])]].concat()).clone()
        }
        _ => {
            let (name, value) = field(rng);
            if name.starts_with('$') { bson!({ name: value }) } else { value }
        }
    }
}

fn field(rng: &mut Rng) -> (String, Bson) {
    let name = pick(rng, &CORPUS.names);
    (name.clone(), pick(rng, &CORPUS.values[name]).clone())
}

fn weight(value: &Bson) -> usize {
    match value {
        Bson::Document(doc) => 8 + doc.iter().map(|(name, value)| name.len() + weight(value)).sum::<usize>(),
        Bson::Array(items) => 8 + items.iter().map(weight).sum::<usize>(),
        Bson::String(text) => 8 + text.len(),
        Bson::Binary(binary) => 8 + binary.bytes.len(),
        _ => 8,
    }
}

/// Puts a value inside one operator many times over, up to and past the limits of depth.
fn nest(rng: &mut Rng, value: &mut Bson) {
    let (name, shape) = (field(rng).0, rng.u8(..5));
    let name = match value.as_document().and_then(|doc| doc.keys().next()) {
        Some(own) if rng.bool() => own.clone(),
        _ => pick(rng, &[&name[..], "a", "$and", "$or", "$not", "$elemMatch", "$add", "allOf", "$facet"]).to_string(),
    };
    for _ in 0..*pick(rng, &[1, 1, 1, 2, 48, 96, 99, 190]) {
        let (inner, mut outer) = (std::mem::take(value), Document::new());
        outer.insert(&name, if shape < 2 { Bson::Array(vec![inner]) } else { inner });
        *value = if shape == 4 { Bson::Array(outer.into_iter().map(|field| field.1).collect()) } else { outer.into() };
    }
}

pub fn value(rng: &mut Rng, value: &mut Bson) {
    let stays = rng.u8(..8) == 0;
    match value {
        Bson::Document(fields) if !stays => document(rng, fields),
        Bson::Array(items) if !stays && !items.is_empty() => {
            let at = rng.usize(..items.len());
            match rng.u8(..16) {
                0 => drop(items.remove(at)),
                1 | 2 => items.insert(at + rng.usize(..2), any(rng)),
                3 if weight(&items[at]) < 200 => items.extend(vec![items[at].clone(); *pick(rng, &[1, 1, 40, 1500])]),
                _ => self::value(rng, &mut items[at]),
            }
        }
        Bson::Int32(_) | Bson::Int64(_) | Bson::Double(_) | Bson::Decimal128(_) if !stays => *value = number(rng),
        Bson::DateTime(_) if !stays => *value = DateTime::from_millis(whole(rng)).into(),
        Bson::String(old) if rng.bool() => *old = text(rng, old),
        Bson::RegularExpression(old) if !stays => *value = regex(text(rng, old.pattern.as_str()), old.options.as_str()),
        _ if rng.u8(..4) == 0 => nest(rng, value),
        _ => *value = any(rng),
    }
}

pub fn document(rng: &mut Rng, fields: &mut Document) {
    let mut list: Vec<_> = std::mem::take(fields).into_iter().collect();
    // The larger of two, because the first field of a command is only a name.
    let at = [(); 2].map(|()| rng.usize(..list.len().max(1))).into_iter().max().unwrap();
    match (rng.u8(..20), list.get_mut(at)) {
        (0, _) | (_, None) => list.push(field(rng)),
        (1, _) => drop(list.remove(at)),
        (2, Some((name, _))) => *name = text(rng, name).replace('\0', ""),
        (3, Some((name, _))) if name.starts_with('$') => *name = field(rng).0,
        (4 | 5, Some((name, old))) if CORPUS.values.contains_key(name) => {
            *old = pick(rng, &CORPUS.values[name]).clone()
        }
        (_, Some((_, old))) => value(rng, old),
    }
    fields.extend(list);
}

/// A command with at `most` this many mutations, which ends with a time limit.
pub fn command(rng: &mut Rng, command: &Document, most: usize) -> Vec<u8> {
    let mut command = command.clone();
    for _ in 0..rng.usize(..=most) {
        document(rng, &mut command);
    }
    command.remove("maxTimeMS");
    command.extend(doc! { "maxTimeMS": 1000 });
    command.to_vec().unwrap()
}

pub fn bytes(rng: &mut Rng, bytes: &mut Vec<u8>) {
    for _ in 0..rng.usize(1..4) {
        let Some(at) = rng.choice(0..bytes.len()) else { return };
        let end = bytes.len().min(at + rng.usize(1..12));
        match rng.u8(..10) {
            0 => bytes.truncate(at),
            1 => drop(bytes.drain(at..end)),
            2 => bytes[at..end].fill(*pick(rng, &[0, 0x7F, 0xFF])),
            3 => {
                let to = rng.usize(..=bytes.len() - (end - at));
                bytes.copy_within(at..end, to)
            }
            4 => drop(bytes.splice(at..=at, [0xFF; 9].into_iter().take(rng.usize(4..10)).chain([1]))),
            5 => bytes[at] = rng.u8(..0x14),
            6 => bytes[at] = bytes[at].wrapping_add(*pick(rng, &[1, 0xFF])),
            _ => bytes[at] ^= 1 << rng.u8(..8),
        }
    }
}
