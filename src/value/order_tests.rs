//! Keys sort as their values do, under every kind of collation.

use super::{Collation, Decimal, DocBuf, Value, ValueBuf, Writer, compare, key};

const TEXTS: &[&str] = &["", "a", "A", "á", "a\u{301}", "b", "\0", " ", "-", "9", "10", "01", "ß", "я", "火", "😀"];
const DECIMALS: &[&str] =
    &["0", "-0.0", "1", "1.00", "0.1", "-0.1", "9007199254740993", "1E+400", "-1E-400", "NaN", "Inf"];
const DOUBLES: &[f64] = &[0.0, -0.0, 1.0, 0.1, -0.1, 9007199254740992.0, 5e-324, f64::MAX, f64::INFINITY, f64::NAN];
const LONGS: &[i64] = &[0, 1, -1, (1 << 53) + 1, i64::MAX, i64::MAX - 1, i64::MIN];

fn pick<T: Copy>(rng: &mut fastrand::Rng, pool: &[T]) -> T {
    pool[rng.usize(..pool.len())]
}

fn random(rng: &mut fastrand::Rng, depth: u32) -> ValueBuf {
    let text: String = (0..rng.usize(..3)).map(|_| pick(rng, TEXTS)).collect();
    let mut fields = |mut out: Writer| {
        for _ in 0..rng.usize(..3) * usize::from(depth > 0) {
            out.field(pick(rng, &["a", "ab", "b"]), random(rng, depth - 1).value());
        }
        out.finish()
    };
    let (doc, array) = (fields(Writer::new()), fields(Writer::array()));
    let (id, long) = ([rng.u8(..2); 12], pick(rng, LONGS));
    ValueBuf::new(match rng.usize(..16) {
        0 => Value::Int32(rng.i32(-2..2)),
        1 => Value::Int64(long),
        2 => Value::Double(pick(rng, DOUBLES)),
        3 => Value::Double(f64::from_bits(rng.u64(..))),
        4 => Value::Decimal(Decimal::parse(pick(rng, DECIMALS)).unwrap()),
        5..=8 => Value::String(&text),
        9 | 10 => Value::Doc(doc.as_doc()),
        11 | 12 => Value::Array(array.as_doc()),
        13 => Value::Binary { subtype: rng.u8(..2), bytes: text.as_bytes() },
        14 => pick(rng, &[Value::Date(long), Value::Timestamp(long as u64), Value::ObjectId(&id), Value::Code(&text)]),
        _ => pick(rng, &[Value::Null, Value::Undefined, Value::MinKey, Value::MaxKey, false.into(), true.into()]),
    })
}

#[test]
fn keys_sort_as_values_do_and_none_is_a_prefix_of_another() {
    let rng = &mut fastrand::Rng::with_seed(1);
    let values: Vec<_> = (0..300).map(|_| random(rng, 2)).collect();
    for (locale, strength, is_numeric) in [("simple", 3, false), ("en", 1, false), ("es", 2, true), ("ru", 3, true)] {
        let spec = DocBuf::build(|spec| {
            spec.field("locale", locale).field("strength", strength).field("numericOrdering", is_numeric);
        });
        let collation = Collation::parse(spec.as_doc()).unwrap();
        let keyed: Vec<_> = values.iter().map(|value| (value.value(), key::of(value.value(), collation))).collect();
        for (a, a_key) in &keyed {
            for (b, b_key) in &keyed {
                assert_eq!(a_key.cmp(b_key), compare(*a, *b, collation), "{a} and {b} in {locale}");
                assert!(a_key == b_key || !a_key.starts_with(b_key), "{a} and {b} in {locale}");
            }
        }
    }
}
