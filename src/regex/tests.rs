//! The expected values are those of mongod 8.3, except where a test says that it does otherwise.

use super::*;

/// The text with its first match between « and », and then each group.
fn marked(pattern: &str, options: &str, text: &str) -> String {
    let regex = Regex::compile(pattern, options).unwrap();
    let found = regex.captures(text, 0).unwrap();
    assert_eq!(regex.is_match(text).unwrap(), found.is_some(), "{pattern}");
    let Some([Some(whole), groups @ ..]) = found.as_deref() else { return "no match".to_owned() };
    let mut out = format!("{}«{}»{}", &text[..whole.start], &text[whole.clone()], &text[whole.end..]);
    out.extend(groups.iter().map(|group| group.clone().map_or(" unset".to_owned(), |at| format!(" ({})", &text[at]))));
    out
}

/// Each case is a pattern, its options, a text and what [`marked`] gives.
fn check(cases: &[(&str, &str, &str, &str)]) {
    for &(pattern, options, text, expected) in cases {
        assert_eq!(marked(pattern, options, text), expected, "/{pattern}/{options}");
    }
}

fn refusal(pattern: &str) -> Error {
    Regex::compile(pattern, "").err().unwrap_or_else(|| panic!("{pattern} was accepted"))
}

#[test]
fn patterns_that_javascript_reads_otherwise() {
    check(&[
        ("[[:^ascii:]]", "i", "kiss", "no match"),
        (r#"^(")?\w+\1$"#, "", "abc", "no match"),
        (r"(a|b)\g<1>", "", "ab", "«ab» (a)"),
        (r"[\p{Lu}]", "i", "a", "no match"),
        ("(?<=(?>a))b", "", "ab", "a«b»"),
        (r"\N{U+41}", "", "A", "«A»"),
        ("(?:(a)|b)+", "", "ab", "«ab» (a)"),
    ]);
}

#[test]
fn syntax() {
    check(&[
        ("a$", "", "a\n", "«a»\n"),
        (r"a\Z", "", "a\n", "«a»\n"),
        (r"a\Z", "", "a\n\n", "no match"),
        (r"\Aa\z", "", "a", "«a»"),
        ("^$", "m", "a\n", "no match"),
        ("a.b", "", "a\rb", "«a\rb»"),
        (r"\w", "", "é", "no match"),
        (r"\d", "", "٣", "no match"),
        (r"\s", "", "\u{A0}", "no match"),
        (r"\s", "", "\u{B}", "«\u{B}»"),
        (r"a\b", "", "aé", "«a»é"),
        (r"\w", "i", "\u{212A}", "no match"),
        ("k", "i", "\u{212A}", "«\u{212A}»"),
        (r"\h", "", "a ", "a« »"),
        (r"\v", "", "\n", "«\n»"),
        (r"\R", "", "\r\n", "«\r\n»"),
        (r"\N", "", "\na", "\n«a»"),
        (r"\Qa.\E", "", "aba.", "ab«a.»"),
        (r"\101", "", "A", "«A»"),
        (r"\o{101}", "", "A", "«A»"),
        (r"\x{41}", "", "A", "«A»"),
        (r"\cJ", "", "\n", "«\n»"),
        (r"\e", "", "\u{1B}", "«\u{1B}»"),
        (r"\0", "", "0", "no match"),
        (r"\<a", "", "a<a", "a«<a»"),
        (r"\-\@", "", "-@", "«-@»"),
        ("[]a]", "", "]", "«]»"),
        ("[a&&b]", "", "&", "«&»"),
        ("[[a]", "", "[", "«[»"),
        ("[a~~b]", "", "~", "«~»"),
        ("[[:alpha:]]", "", "1a", "1«a»"),
        ("[[:<:]]a", "", "ba a", "ba «a»"),
        ("a{,2}", "", "aa{,2}", "a«a{,2}»"),
        ("a{", "", "a{", "«a{»"),
        ("[ ]", "x", " ", "« »"),
        ("a b#c", "x", "ab", "«ab»"),
        ("a(?i)b|c", "", "C", "«C»"),
        ("(?i:a)b", "", "Ab", "«Ab»"),
        ("(?U)a+", "", "aa", "«a»a"),
        ("(?n)(a)", "", "a", "«a»"),
        ("(?#c)a", "", "a", "«a»"),
        ("a++a", "", "aa", "no match"),
        ("(?>a|ab)c", "", "abc", "no match"),
        ("(?|(a)|(b))", "", "b", "«b» (b)"),
        ("(a)?(?(1)b|c)", "", "c", "«c» unset"),
        ("(?(?=a)ab|c)", "", "c", "«c»"),
        (r"\((?:[^()]|(?R))*\)", "", "((a))", "«((a))»"),
        ("(a|b)(?1)", "", "ab", "«ab» (a)"),
        (r"a\Kb", "", "ab", "a«b»"),
        (r"\Ga", "", "a", "«a»"),
        ("(?P<n>a)(?P=n)", "", "aa", "«aa» (a)"),
        (r"(?<n>a)\k{n}", "", "aa", "«aa» (a)"),
        (r"(a)\g{-1}", "", "aa", "«aa» (a)"),
        (r"(é)\1", "i", "éÉ", "«éÉ» (é)"),
        ("(a*)*", "", "b", "«»b ()"),
        ("(a*)+", "", "aab", "«aa»b ()"),
        ("(|a)+", "", "aa", "«»aa ()"),
        ("(?=a)*a", "", "a", "«a»"),
        ("(?<=a|bc)d", "", "bcd", "bc«d»"),
        (r"\p{Greek}", "", "α", "«α»"),
        (r"\p{Han}", "", "、", "«、»"),
        (r"\p{Xan}", "", "a", "«a»"),
        (r"\p{L&}", "", "a", "«a»"),
        (r"\p{^L}", "", "a1", "a«1»"),
        (r"\pL", "", "a", "«a»"),
        (r"(*UCP)\w", "", "é", "«é»"),
    ]);
}

#[test]
fn calls_backtrack_and_capture_as_on_the_server() {
    check(&[
        ("a(?R)c|b|bb", "", "abbc", "a«b»bc"),
        (r"\w(?R)*\w", "", "grtgt", "«gr»tgt"),
        ("(a(?1)c|b|bb)", "", "abbc", "«abbc» (abbc)"),
        ("(?:(a(b))|x)(?1)(c)", "", "xabc", "«xabc» unset (b) (c)"),
        ("(b)|a(?R)(c)", "", "abc", "«abc» unset (c)"),
        ("(?:(a(b))|x)(?1)c", "", "xabc", "«xabc» unset unset"),
        ("(a)(b)?(?:x(?4))?(c)?((d)|y)(e)", "", "axdye", "«axdye» (a) unset unset (y) (d) (e)"),
        (r"(?(DEFINE)(?<n>\d+))x(?&n)", "", "x12", "«x12» unset"),
    ]);
}

#[test]
fn skipping_a_leading_run_loses_no_match() {
    check(&[
        ("(?=.*b)(?=.*c)", "", "ab\nc\ncab", "ab\nc\n«»cab"),
        ("(?=.*b)(?=.*c).+", "", "b\nacb", "b\n«acb»"),
        ("(?=a*b)(?=.*c)", "", "acabc", "ac«»abc"),
        ("(?=.*b)a", "", "cab", "c«a»b"),
        ("(?=.*(b))(?!.*c)", "", "cab", "c«»ab (b)"),
        ("(?=.*?(?:(b)|c))(?(1).*x|.*)", "", "bc", "b«c» unset"),
        (r"(a*)b\1$", "", "aaba", "a«aba» (a)"),
        ("a*+b", "", "aacab", "aac«ab»"),
        (r"\w+ ", "", "é aé b c", "é aé «b »c"),
    ]);
}

/// mongod refuses these. The values are JavaScript's.
#[test]
fn syntax_that_only_javascript_has() {
    check(&[
        ("(?<=(a+))b", "", "aab", "aa«b» (aa)"),
        ("(?<=(a+?))b", "", "aab", "aa«b» (a)"),
        (r"(?<=(\d+)(\d+))$", "", "1053", "1053«» (1) (053)"),
        ("(?<!é.*)b", "", "éb\nab", "éb\na«b»"),
        ("(?<=^(?:ab|c)+(?=d.))d", "", "cabde", "cab«d»e"),
        ("(?<=x(?:a|bc))d", "", "adxbcd", "adxbc«d»"),
        (r"(a).(?<=\1b+)", "", "acab", "ac«ab» (a)"),
        (r"(?<$a_name_of_more_than_thirty_two_bytes>\p{gc=Lu})", "", "aB", "a«B» (B)"),
        ("[.!.]", "", "a!", "a«!»"),
    ]);
}

/// mongod finds no match, because it takes the last branch of the skipped group for the start of the pattern.
#[test]
fn a_group_that_never_runs_anchors_nothing() {
    check(&[("(?:b|^){0}a", "", "ca", "c«a»")]);
}

/// mongod finds a match, because a search that resumes sees no further back than the lookbehind reaches.
#[test]
fn a_search_that_resumes_sees_the_whole_text() {
    assert_eq!(Regex::compile(r"(?<=\bb)c", "").unwrap().captures("abc", 2).unwrap(), None);
}

#[test]
fn invalid_patterns_are_refused() {
    let patterns = r"( ) [ [] a** ^* a{2,1} a{65536} \ \8 \u0041 \x{d800} \N{a} \p{Nope} \p{Kawi} [b-a] [\w-.] [:alpha:]
        [[.a.]] [[:<:]]** (?<1a>a) (?<n>a)(?<n>b) (a)\k<1> (?2) (?i-i-i) (?=a\K) (?(1)a|b|c)() (?:(?:ab){1000}){1000}";
    for pattern in patterns.split_whitespace() {
        let error = refusal(pattern);
        assert!(error.code() == Code::Location(51091) && error.message().contains("invalid"), "{pattern}: {error}");
    }
}

#[test]
fn what_is_not_supported_is_named() {
    for (pattern, name) in [
        (r"\X", r"\X"),
        (r"\C", r"\C"),
        ("a(*SKIP)", "verb"),
        ("(?J)", "(?J"),
        ("(?C1)", "(?C"),
        ("(?(R)a)", "recursion"),
        (r"\p{bc=L}", "bc=L"),
        (r"\p{Bidi_Mirrored}", "Bidi_Mirrored"),
        ("(*UCP)[[:punct:]]", "[:punct:]"),
        ("(?<=(a+))(?1)", "lookbehind"),
    ] {
        let error = refusal(pattern);
        let why = error.message().split_once("failed").unwrap().1;
        assert!(why.contains(name) && why.contains("not supported"), "{error}");
    }
}

#[test]
fn a_limit_is_an_error_and_never_no_match() {
    let almost = "a".repeat(40) + "!";
    for (pattern, limit) in [(r"^(\w+\s?)+\1$", "steps"), (r"^(?!(\w+\s?)+$)", "steps"), ("(?R)", "memory")] {
        let error = Regex::compile(pattern, "").unwrap().is_match(&almost).unwrap_err();
        assert!(error.code() == Code::Location(51156) && error.message().contains(limit), "{pattern}: {error}");
    }
}

/// If one of these took quadratic time, it would reach the limit of steps.
#[test]
fn common_patterns_take_linear_time() {
    let text = "12 ".repeat(100_000);
    for pattern in [r"^(\w+\s?)+!?\d$", r"(?=.*\d)(?=.*[a-z])", r"(?<=\$\s*)\d+", r"[\d ]+(?=[a-z])"] {
        assert_eq!(marked(pattern, "", &text), "no match", "{pattern}");
    }
}

#[test]
fn a_text_that_needs_too_many_states_is_left_to_backtracking() {
    let mut rng = fastrand::Rng::with_seed(1);
    let noise: String = (0..200_000).map(|_| if rng.bool() { 'a' } else { 'b' }).collect();
    let regex = Regex::compile("a[ab]{25}[cd]", "").unwrap();
    for (letter, expected) in [("a", true), ("b", false)] {
        let text = format!("{noise}{letter}{}c", "b".repeat(25));
        assert_eq!(regex.compiled().unwrap().decide(&text).unwrap(), None);
        assert_eq!(regex.is_match(&text).unwrap(), expected);
    }
    drop(regex);
    assert_eq!(memory::total(), 0);
}

/// The differential tests have short texts, and some shortcuts are taken only in long ones.
#[test]
fn literals_and_the_dfa_agree_with_backtracking_on_long_texts() {
    let pieces: Vec<&str> =
        r"a b k é Я 火 😀 \n . \w+ [^a]* \p{Lu} (?:ab|я)+ [bя]{2,4} \b \B ^ $ | (?=a) (?<!я) a*+".split(' ').collect();
    let chars: Vec<char> = "aabk \néяЯ火😀\u{212A}".chars().collect();
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let pattern: String = (0..rng.usize(1..7)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        let options = ["", "i", "m", "s"][rng.usize(..4)];
        let regex = Regex::compile(&pattern, options).unwrap();
        for _ in 0..5 {
            let mut text = String::new();
            for _ in 0..rng.usize(..12) {
                text.extend(std::iter::repeat_n(chars[rng.usize(..chars.len())], [1, 1, 1, 2, 130][rng.usize(..5)]));
            }
            let mut matcher = Matcher::new(&regex.compiled().unwrap().program, &text, 0);
            // A few patterns are too much for backtracking alone.
            if let Ok(end) = matcher.search(&Starts::Anywhere) {
                assert_eq!(regex.is_match(&text).unwrap(), end.is_some(), "/{pattern}/{options} on {text:?}");
            }
        }
    }
}
