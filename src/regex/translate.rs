//! PCRE syntax to an ECMAScript pattern for the `u` flag.
//!
//! The host's `m` and `s` flags are never used: it has more line ends than PCRE, so anchors and dots are spelled out.

use super::class::{Item, other_cases, push_char};
use super::literal::Piece;

pub type Outcome<T> = Result<T, String>;

/// As on the server.
const MAX_GROUP_DEPTH: usize = 250;

/// Surrounds the opening of a group, or a reference to one, until all groups can be numbered. Inside is `(` or `\`,
/// then `u` for the user's groups or `h` for hidden ones, then a number. No pattern holds this character.
const MARK: char = '\0';

pub struct Translation {
    pub source: String,
    pub ignores_case: bool,
    /// The host's number for each of the user's groups.
    pub groups: Vec<usize>,
    pub outline: Vec<Piece>,
}

#[derive(Clone, Copy)]
pub struct Flags {
    pub any_case: bool,
    multiline: bool,
    dot_all: bool,
    extended: bool,
    ungreedy: bool,
    no_captures: bool,
}

pub struct Translator<'a> {
    pub rest: &'a str,
    pub flags: Flags,
    /// Between `\Q` and `\E`.
    pub quoting: bool,
    /// Whether the host's `i` flag is to be used. If only a part ignores case, each of its letters becomes a class.
    host_folds: bool,
    has_exact_case: bool,
    has_any_case: bool,
    /// The name of each of the user's groups, or "".
    names: Vec<&'a str>,
    hidden_groups: usize,
    outline: Vec<Piece>,
}

pub fn unsupported(what: &str) -> String {
    format!("{what} is not supported")
}

pub fn translate(pattern: &str, options: &str) -> Outcome<Translation> {
    let has = |option| options.contains(option);
    let flags = Flags {
        any_case: has('i'),
        multiline: has('m'),
        dot_all: has('s'),
        extended: has('x'),
        ungreedy: false,
        no_captures: false,
    };
    let mut host_folds = true;
    loop {
        let mut translator = Translator {
            rest: pattern.trim_start_matches("(*UTF8)").trim_start_matches("(*UTF)"),
            flags,
            quoting: false,
            host_folds,
            has_exact_case: false,
            has_any_case: false,
            names: Vec::new(),
            hidden_groups: 0,
            outline: Vec::new(),
        };
        let source = translator.alternatives(0)?;
        if !(host_folds && translator.has_any_case && translator.has_exact_case) {
            return translator.finish(&source);
        }
        host_folds = false;
    }
}

impl<'a> Translator<'a> {
    pub fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    pub fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    /// Like [`Translator::eat`], for text that has no special meaning when quoted.
    pub fn eat_syntax(&mut self, text: &str) -> bool {
        self.skip_quote_marks();
        !self.quoting && self.eat(text)
    }

    pub fn until(&mut self, end: char) -> Outcome<&'a str> {
        let (inside, rest) = self.rest.split_once(end).ok_or_else(|| format!("a closing {end} is missing"))?;
        self.rest = rest;
        Ok(inside)
    }

    pub fn skip_quote_marks(&mut self) {
        loop {
            if self.eat("\\E") {
                self.quoting = false;
            } else if !self.quoting && self.eat("\\Q") {
                self.quoting = true;
            } else {
                return;
            }
        }
    }

    /// The `alpha` of `:alpha:]`.
    pub fn posix_name(&self) -> Option<&'a str> {
        self.rest.strip_prefix(':')?.split_once(']')?.0.strip_suffix(':')
    }

    pub fn folds_by_hand(&self) -> bool {
        self.flags.any_case && !self.host_folds
    }

    fn skip_comments(&mut self) -> Outcome<()> {
        loop {
            if self.eat_syntax("(?#") {
                self.until(')')?;
            } else if self.quoting || !self.flags.extended {
                return Ok(());
            } else if self.eat("#") {
                self.rest = self.until('\n').map_or("", |_| self.rest);
            } else if self.rest.starts_with([' ', '\t', '\n', '\x0B', '\x0C', '\r']) {
                self.next();
            } else {
                return Ok(());
            }
        }
    }

    /// Up to the end of the pattern at depth 0, otherwise up to and including `)`.
    fn alternatives(&mut self, depth: usize) -> Outcome<String> {
        if depth > MAX_GROUP_DEPTH {
            return Err("parentheses are too deeply nested".into());
        }
        let (mut out, mut outline, mut has_choice) = (String::new(), Vec::new(), false);
        loop {
            self.skip_comments()?;
            let is_closed = self.eat_syntax(")");
            if is_closed || self.rest.is_empty() {
                self.outline = if has_choice { vec![Piece::Other] } else { outline };
                return if is_closed == (depth > 0) { Ok(out) } else { Err("parentheses do not match".into()) };
            }
            if self.eat_syntax("|") {
                out.push('|');
                has_choice = true;
            } else if let Some((atom, piece)) = self.atom(depth)? {
                out += &self.repeated(atom, piece, &mut outline)?;
            }
        }
    }

    /// `None` for `(?i)` and the like, which only set flags.
    fn atom(&mut self, depth: usize) -> Outcome<Option<(String, Piece)>> {
        if !self.quoting && self.quantifier().is_some() {
            return Err("a quantifier follows nothing that can be repeated".into());
        }
        let fixed = |text: &str, piece| Ok(Some((text.to_owned(), piece)));
        let item = match self.next().unwrap_or_default() {
            char if self.quoting => Item::Char(char),
            '(' => return Ok(self.group(depth)?.map(|group| (group, Piece::Other))),
            '^' if self.flags.multiline => return fixed("(?:^|(?<=\\n)(?!$))", Piece::Other),
            '$' if self.flags.multiline => return fixed("(?=\\n|$)", Piece::Other),
            '^' => return fixed("^", Piece::Start),
            '$' => return fixed("(?=\\n?$)", Piece::End),
            '.' => return fixed(if self.flags.dot_all { "[^]" } else { "[^\\n]" }, Piece::Anything),
            '[' => {
                self.note_case();
                return Ok(Some((self.class()?, Piece::Other)));
            }
            '\\' if self.eat("A") => return fixed("^", Piece::Start),
            '\\' if self.eat("Z") => return fixed("(?=\\n?$)", Piece::End),
            '\\' if self.eat("z") => return fixed("$", Piece::Other),
            '\\' if self.eat("b") => return fixed("\\b", Piece::Other),
            '\\' if self.eat("B") => return fixed("\\B", Piece::Other),
            '\\' if self.eat("N") => return fixed("[^\\n]", Piece::Other),
            '\\' if self.eat("R") => return fixed("(?:\\r\\n|(?!\\r\\n)[\\n-\\r\\x85\\u2028\\u2029])", Piece::Other),
            '\\' => match self.back_reference()? {
                Some(reference) => return Ok(Some((reference, Piece::Other))),
                None => self.escape()?,
            },
            char => Item::Char(char),
        };
        Ok(Some(match item {
            Item::Set(set) => {
                // PCRE's properties keep their case even under `i`.
                self.has_exact_case |= set.contains("{Lu}") || set.contains("{Ll}");
                (format!("[{set}]"), Piece::Other)
            }
            Item::Char(char) => (self.literal(char), Piece::Char { char, any_case: self.flags.any_case }),
        }))
    }

    fn note_case(&mut self) {
        *if self.flags.any_case { &mut self.has_any_case } else { &mut self.has_exact_case } = true;
    }

    fn literal(&mut self, char: char) -> String {
        self.note_case();
        let mut out = String::new();
        push_char(&mut out, char);
        if !self.folds_by_hand() {
            return out;
        }
        other_cases(char).for_each(|other| push_char(&mut out, other));
        format!("[{out}]")
    }

    /// After a backslash.
    fn back_reference(&mut self) -> Outcome<Option<String>> {
        let is_named = self.eat("k") || self.eat("g");
        let digits = self.rest.bytes().take_while(u8::is_ascii_digit).count();
        let number = self.rest[..digits].parse::<usize>().ok().filter(|_| !self.rest.starts_with('0'));
        let target = if number.is_some_and(|number| is_named || number < 10 || number <= self.names.len()) {
            let (number, rest) = self.rest.split_at(digits);
            self.rest = rest;
            number
        } else if !is_named {
            return Ok(None);
        } else {
            match self.next() {
                Some('<') => self.until('>')?,
                Some('{') => self.until('}')?,
                Some('\'') => self.until('\'')?,
                _ => return Err("\\g or \\k names no group".into()),
            }
        };
        self.reference(target).map(Some)
    }

    fn reference(&mut self, target: &str) -> Outcome<String> {
        self.note_case();
        let number = match target.parse::<isize>() {
            Ok(back @ ..0) => (self.names.len() + 1).checked_add_signed(back),
            Ok(number) => Some(number as usize),
            Err(_) => self.names.iter().position(|&name| name == target).map(|position| position + 1),
        };
        Ok(format!("(?:{MARK}\\u{}{MARK})", number.ok_or("a reference to a group that does not exist")?))
    }

    /// After `(`.
    fn group(&mut self, depth: usize) -> Outcome<Option<String>> {
        let outer_flags = self.flags;
        let is_atomic = self.eat("?>");
        let opening = if is_atomic {
            "(?:".to_owned()
        } else if let Some(kind) = ["?:", "?=", "?!", "?<=", "?<!"].into_iter().find(|kind| self.eat(kind)) {
            format!("({kind}")
        } else if self.eat("?P=") {
            let name = self.until(')')?;
            return self.reference(name).map(Some);
        } else if self.eat("?P<") || self.eat("?<") {
            self.capture(Some('>'))?
        } else if self.eat("?'") {
            self.capture(Some('\''))?
        } else if self.eat("?") {
            if !self.set_flags()? {
                return Ok(None);
            }
            "(?:".to_owned()
        } else if self.rest.starts_with('*') {
            return Err(unsupported("a verb such as (*UCP) or (*SKIP)"));
        } else if self.flags.no_captures {
            "(?:".to_owned()
        } else {
            self.capture(None)?
        };
        let group = opening + &self.alternatives(depth + 1)? + ")";
        self.flags = outer_flags;
        Ok(Some(if is_atomic { self.atomic(&group) } else { group }))
    }

    fn capture(&mut self, name_end: Option<char>) -> Outcome<String> {
        let name = name_end.map_or(Ok(""), |end| self.until(end))?;
        if name_end.is_some() && (name.is_empty() || self.names.contains(&name)) {
            return Err("groups need names of their own".into());
        }
        self.names.push(name);
        Ok(format!("{MARK}(u{}{MARK}", self.names.len()))
    }

    /// After `(?`. Tells whether a group follows, as in `(?i:`.
    fn set_flags(&mut self) -> Outcome<bool> {
        let mut on = true;
        loop {
            match self.next() {
                Some('i') => self.flags.any_case = on,
                Some('m') => self.flags.multiline = on,
                Some('s') => self.flags.dot_all = on,
                Some('x') => self.flags.extended = on,
                Some('U') => self.flags.ungreedy = on,
                Some('n') => self.flags.no_captures = on,
                Some('-') => on = false,
                Some(end @ (':' | ')')) => return Ok(end == ':'),
                Some('(') => return Err(unsupported("a conditional group")),
                Some('R' | '&' | 'P' | '+' | '0'..='9') => return Err(unsupported("recursion")),
                other => return Err(unsupported(&format!("(?{}", other.unwrap_or(' ')))),
            }
        }
    }

    /// A lookahead never gives back what it matched, so matching its capture again makes a group atomic.
    fn atomic(&mut self, inner: &str) -> String {
        self.hidden_groups += 1;
        let id = self.hidden_groups;
        format!("(?:(?={MARK}(h{id}{MARK}{inner})){MARK}\\h{id}{MARK})")
    }

    fn quantifier(&mut self) -> Option<&'a str> {
        let is_count = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        let length = match self.rest.bytes().next()? {
            b'*' | b'+' | b'?' => 1,
            b'{' => {
                let inside = self.rest[1..].split_once('}')?.0;
                let (least, most) = inside.split_once(',').unwrap_or((inside, ""));
                (!least.is_empty() && is_count(least) && is_count(most)).then_some(inside.len() + 2)?
            }
            _ => return None,
        };
        let (quantifier, rest) = self.rest.split_at(length);
        self.rest = rest;
        Some(quantifier)
    }

    /// Applies the quantifier that follows an atom, if one does.
    fn repeated(&mut self, atom: String, piece: Piece, outline: &mut Vec<Piece>) -> Outcome<String> {
        self.skip_comments()?;
        let Some(quantifier) = (!self.quoting).then(|| self.quantifier()).flatten() else {
            outline.push(if piece == Piece::Anything { Piece::Other } else { piece });
            return Ok(atom);
        };
        let is_anchor = matches!(piece, Piece::Start | Piece::End) || matches!(&*atom, "$" | "\\b" | "\\B");
        let is_too_large = |count: &str| count.len() > 1 && count.parse::<u16>().is_err();
        if is_anchor || quantifier.split(['{', ',', '}']).any(is_too_large) {
            return Err("a quantifier follows an anchor, or counts past 65535".into());
        }
        let repeated = format!("(?:{atom}){quantifier}");
        let is_possessive = self.eat("+");
        let is_anything = piece == Piece::Anything && quantifier == "*" && !is_possessive;
        outline.push(if is_anything { piece } else { Piece::Other });
        if is_possessive {
            return Ok(self.atomic(&repeated));
        }
        Ok(if self.eat("?") != self.flags.ungreedy { repeated + "?" } else { repeated })
    }

    /// Numbers the groups as the host will, and fills in the references to them.
    fn finish(self, source: &str) -> Outcome<Translation> {
        let marks = || source.split(MARK).skip(1).step_by(2);
        let opened: Vec<&str> = marks().filter_map(|mark| mark.strip_prefix('(')).collect();
        let mut out = String::new();
        for (position, text) in source.split(MARK).enumerate() {
            match text.strip_prefix('\\') {
                _ if position % 2 == 0 => out.push_str(text),
                Some(target) => {
                    let group = opened.iter().position(|&id| id == target);
                    out += &format!("\\{}", group.ok_or("a reference to a group that does not exist")? + 1);
                }
                None => out.push('('),
            }
        }
        Ok(Translation {
            source: out,
            ignores_case: self.host_folds && self.has_any_case,
            groups: (1..).zip(&opened).filter(|(_, id)| id.starts_with('u')).map(|(number, _)| number).collect(),
            outline: self.outline,
        })
    }
}
