//! Turns a parsed pattern into instructions. As in PCRE, a group that repeats a counted number of times is copied.

use super::ast::{Ast, Condition, Greed, Group, Look, Node, Quantifier, SetId, UNBOUNDED};
use super::program::{FirstTest, Instruction, MATCH_START, Offset, Program, Register, Set, group_register, jump};
use super::set::ByteSet;
use super::{invalid, unsupported};
use crate::error::Result;

/// The server's limit is 64 kB of its own code, which comes to fewer instructions.
const MAX_INSTRUCTIONS: usize = 200_000;

/// The least and the most characters that a part of a pattern matches.
#[derive(Clone, Copy)]
struct Width {
    min: u32,
    max: u32,
}

impl Width {
    const ZERO: Width = Width { min: 0, max: 0 };
    const ONE: Width = Width { min: 1, max: 1 };
    const ANY: Width = Width { min: 0, max: UNBOUNDED };

    fn or(self, other: Width) -> Width {
        Width { min: self.min.min(other.min), max: self.max.max(other.max) }
    }

    fn then(self, other: Width) -> Width {
        Width { min: self.min.saturating_add(other.min), max: self.max.saturating_add(other.max) }
    }

    fn times(self, count: Quantifier) -> Width {
        Width { min: self.min.saturating_mul(count.min), max: self.max.saturating_mul(count.max) }
    }
}

struct Compiler<'a> {
    ast: &'a Ast<'a>,
    out: Vec<Instruction>,
    register_count: u32,
    /// Inside a lookbehind that is matched from right to left.
    is_backward: bool,
    has_backward_capture: bool,
}

pub fn compile(ast: Ast) -> Result<Program> {
    let register_count = group_register(ast.group_count + 1);
    let mut compiler =
        Compiler { ast: &ast, out: Vec::new(), register_count, is_backward: false, has_backward_capture: false };
    compiler.node(&ast.root)?;
    compiler.push(Instruction::Match);
    let Compiler { out: mut instructions, register_count, has_backward_capture, .. } = compiler;
    instructions.shrink_to_fit();
    // Of several groups with one number, a call goes to the first.
    let mut group_starts = vec![0; ast.group_count as usize + 1];
    for (at, instruction) in instructions.iter().enumerate().rev() {
        if let Instruction::Open(group) = *instruction {
            group_starts[group as usize] = at as u32;
        }
    }
    let sets = ast.sets.into_iter().map(|chars| Set { leading: ByteSet::leading(&chars), chars }).collect();
    let has_calls = instructions.iter().any(|instruction| matches!(instruction, Instruction::Call(_)));
    if has_calls && has_backward_capture {
        return Err(unsupported("a call of a group, beside a capture in a lookbehind of varying length"));
    }
    let (first_tests, leading_run) = (first_tests(&instructions, has_calls), leading_run(&instructions));
    Ok(Program { instructions, first_tests, sets, register_count, group_starts, leading_run, has_calls })
}

fn first_tests(instructions: &[Instruction], has_calls: bool) -> Vec<FirstTest> {
    let mut tests = vec![FirstTest::Unknown; instructions.len()];
    for (at, instruction) in instructions.iter().enumerate().rev() {
        tests[at] = match *instruction {
            Instruction::Set(set) | Instruction::Run(set, Quantifier { min: 1.., .. }) => FirstTest::Set(set),
            Instruction::Anchor(anchor) => FirstTest::Anchor(anchor),
            Instruction::Jump(offset) => tests[jump(at, offset)],
            Instruction::Open(_) | Instruction::Save(_) => tests[at + 1],
            // The end of a group may be a return from a call.
            Instruction::Close(_) if !has_calls => tests[at + 1],
            _ => FirstTest::Unknown,
        };
    }
    tests
}

/// See [`Program::leading_run`]. Lookaheads that start with the same run may come first, as in `(?=.*a)(?=.*b)`.
fn leading_run(instructions: &[Instruction]) -> Option<SetId> {
    // A backreference or a condition could see where the run began.
    if instructions.iter().any(|it| it.reads_group() || matches!(it, Instruction::JumpUnlessCaptured(..))) {
        return None;
    }
    let run_at = |at: usize| match instructions[at..].iter().find(|it| !matches!(it, Instruction::Open(_)))? {
        &Instruction::Run(set, Quantifier { max: UNBOUNDED, .. }) => Some(set),
        _ => None,
    };
    let (mut at, mut shared) = (0, None);
    while let Instruction::Mark { skip, .. } = instructions[at]
        && matches!(instructions[jump(at, skip - 1)], Instruction::Rewind(_))
    {
        shared = Some(run_at(at + 1).filter(|&set| shared.is_none_or(|shared| shared == set))?);
        at = jump(at, skip);
    }
    match instructions[at] {
        Instruction::Match => shared,
        _ => run_at(at).filter(|&set| shared.is_none_or(|shared| shared == set)),
    }
}

/// Whether a part of a pattern has a quantifier that varies its width. `None` if it cannot be matched from right to
/// left, because what it accepts depends on the order of matching.
fn varies_if_reversible(node: &Node) -> Option<bool> {
    match node {
        Node::Set(..) | Node::Anchor(_) | Node::Look(_) => Some(false),
        Node::Sequence(parts) | Node::Alternatives(parts) => {
            parts.iter().try_fold(false, |varies, part| Some(varies | varies_if_reversible(part)?))
        }
        Node::Capture(_, body) => varies_if_reversible(body),
        Node::Repeat(body, count) if count.greed != Greed::Possessive => {
            Some(varies_if_reversible(body)? || (count.min < count.max && !matches!(**body, Node::Look(_))))
        }
        _ => None,
    }
}

impl Compiler<'_> {
    #[inline(never)]
    fn push(&mut self, instruction: Instruction) {
        self.out.push(instruction);
    }

    /// Leaves room for an instruction that can be made only when more have been.
    fn reserve(&mut self) -> usize {
        self.push(Instruction::Fail);
        self.out.len() - 1
    }

    /// From an instruction to the one that will be added next.
    fn offset_from(&self, at: usize) -> Offset {
        (self.out.len() - at) as Offset
    }

    /// Two registers, which is what a mark needs.
    fn new_registers(&mut self) -> Register {
        self.register_count += 2;
        self.register_count - 2
    }

    fn resolve(&self, group: Group) -> Result<u32> {
        let number = match group {
            Group::Number(number) => Some(number).filter(|number| (1..=self.ast.group_count).contains(number)),
            Group::Name(name) => self.ast.names.iter().find(|known| known.0 == name).map(|known| known.1),
        };
        number.ok_or_else(|| invalid("it refers to a group that does not exist"))
    }

    fn node(&mut self, node: &Node) -> Result<Width> {
        let (last, width) = match *node {
            Node::Set(set, _) if self.is_backward => {
                self.out.extend([Instruction::Back(1), Instruction::Set(set)]);
                (Instruction::Back(1), Width::ONE)
            }
            Node::Set(set, _) => (Instruction::Set(set), Width::ONE),
            Node::Anchor(anchor) => (Instruction::Anchor(anchor), Width::ZERO),
            Node::ResetStart => (Instruction::Save(MATCH_START), Width::ZERO),
            // The server never backtracks into a call of the whole pattern, though it does into that of a group.
            Node::Call(Group::Number(0)) => {
                let mark = self.mark();
                self.push(Instruction::Call(0));
                (Instruction::Cut(mark), Width::ANY)
            }
            Node::Call(group) => (Instruction::Call(self.resolve(group)?), Width::ANY),
            Node::Backreference { group, any_case } => {
                (Instruction::Backreference { group: self.resolve(group)?, any_case }, Width::ANY)
            }
            Node::Capture(group, ref body) => {
                self.has_backward_capture |= self.is_backward;
                self.push(Instruction::Open(group));
                (Instruction::Close(group), self.node(body)?)
            }
            Node::Atomic(ref body) => (Instruction::Cut(self.mark()), self.node(body)?),
            Node::Repeat(ref body, count) => match **body {
                Node::Set(set, _) if !self.is_backward => (Instruction::Run(set, count), Width::ONE.times(count)),
                _ => return self.repeat(body, count),
            },
            Node::Sequence(ref items) => {
                return (0..items.len()).try_fold(Width::ZERO, |width, done| {
                    let next = if self.is_backward { items.len() - 1 - done } else { done };
                    Ok(width.then(self.node(&items[next])?))
                });
            }
            Node::Alternatives(ref branches) => return self.alternatives(branches, None),
            Node::Look(ref look) => return self.look(look, look.is_negated).map(|()| Width::ZERO),
            Node::Conditional(ref condition, ref branches) => return self.conditional(condition, branches),
        };
        self.push(last);
        Ok(width)
    }

    /// Starts something atomic, which a cut with the same register must end.
    fn mark(&mut self) -> Register {
        let register = self.new_registers();
        self.push(Instruction::Mark { register, skip: 1, is_negated: false });
        register
    }

    /// In a lookbehind, `behind` is the mark at which each branch must end.
    fn alternatives(&mut self, branches: &[Node], behind: Option<Register>) -> Result<Width> {
        let (mut exits, mut width) = (Vec::new(), Width { min: UNBOUNDED, max: 0 });
        for (position, branch) in branches.iter().enumerate() {
            let split = (position + 1 < branches.len()).then(|| self.reserve());
            width = width.or(match behind {
                Some(mark) => self.branch_behind(branch, mark)?,
                None => self.node(branch)?,
            });
            if let Some(split) = split {
                exits.push(self.reserve());
                self.out[split] = Instruction::Split(1, self.offset_from(split));
            }
        }
        for exit in exits {
            self.out[exit] = Instruction::Jump(self.offset_from(exit));
        }
        Ok(width)
    }

    /// As in PCRE, it steps back by the width of the branch and matches it forwards. PCRE refuses a width that varies.
    /// Such a branch is matched from right to left, as in JavaScript, or failing that at each width in turn.
    fn branch_behind(&mut self, branch: &Node, mark: Register) -> Result<Width> {
        self.is_backward = varies_if_reversible(branch) == Some(true);
        if self.is_backward {
            return self.node(branch);
        }
        let back = self.reserve();
        let width = self.node(branch)?;
        self.out[back] = Instruction::Back(width.min);
        if width.min < width.max {
            let body = self.out.split_off(back + 1);
            let max = if width.max - width.min > u16::MAX.into() { UNBOUNDED } else { width.max - width.min };
            self.copies(&[Instruction::Back(1)], Quantifier { min: 0, max, greed: Greed::Lazy })?;
            self.out.extend_from_slice(&body);
            self.push(Instruction::JumpIfAt(mark, 2));
            self.push(Instruction::Fail);
        }
        Ok(width)
    }

    fn look(&mut self, look: &Look, is_negated: bool) -> Result<()> {
        let (mark, register) = (self.reserve(), self.new_registers());
        let split = is_negated.then(|| self.reserve());
        let was_backward = std::mem::take(&mut self.is_backward);
        self.alternatives(&look.branches, look.is_behind.then_some(register))?;
        self.is_backward = was_backward;
        self.push(Instruction::Cut(register));
        if let Some(split) = split {
            // The body matched, and the cut has dropped the choice that leads past this.
            self.push(Instruction::Fail);
            self.out[split] = Instruction::Split(1, self.offset_from(split));
        } else {
            self.push(Instruction::Rewind(register));
        }
        self.out[mark] = Instruction::Mark { register, skip: self.offset_from(mark), is_negated };
        Ok(())
    }

    fn conditional(&mut self, condition: &Condition, [yes, no]: &[Node; 2]) -> Result<Width> {
        let (mut first, mut second) = (yes, no);
        let mut test = self.out.len();
        if let Condition::Look(look) = condition {
            // A negated condition swaps the branches, because it keeps its captures when its body matches.
            if look.is_negated {
                (first, second) = (no, yes);
            }
            let mark = self.mark();
            test = self.reserve();
            self.look(look, false)?;
            self.push(Instruction::Cut(mark));
        } else {
            self.reserve();
        }
        let first_width = self.node(first)?;
        let exit = self.reserve();
        let to_second = self.offset_from(test);
        self.out[test] = match *condition {
            Condition::Captured(group) => Instruction::JumpUnlessCaptured(self.resolve(group)?, to_second),
            Condition::Look(_) => Instruction::Split(1, to_second),
            Condition::Define => Instruction::Jump(to_second),
        };
        let second_width = self.node(second)?;
        self.out[exit] = Instruction::Jump(self.offset_from(exit));
        Ok(first_width.or(second_width))
    }

    fn repeat(&mut self, body: &Node, count: Quantifier) -> Result<Width> {
        let mark = (count.greed == Greed::Possessive).then(|| self.mark());
        let start = self.out.len();
        let width = self.node(body)?;
        let body = self.out.split_off(start);
        if count.max == UNBOUNDED && width.min == 0 {
            self.copies_until_empty(&body, count)?;
        } else {
            self.copies(&body, count)?;
        }
        self.out.extend(mark.map(Instruction::Cut));
        Ok(width.times(count))
    }

    /// An unbounded loop ends after a round that matched nothing, but not before the least number of rounds.
    fn copies_until_empty(&mut self, body: &[Instruction], count: Quantifier) -> Result<()> {
        let required = count.min.saturating_sub(1);
        if required > 0 {
            self.copies(body, Quantifier { min: required, max: required, ..count })?;
        }
        let register = self.new_registers();
        // The jump leads past the split that closes the loop.
        let checked = [&[Instruction::Save(register)], body, &[Instruction::JumpIfAt(register, 2)]].concat();
        self.copies(&checked, Quantifier { min: count.min - required, ..count })
    }

    fn copies(&mut self, body: &[Instruction], Quantifier { min, max, greed }: Quantifier) -> Result<()> {
        let split = |again, onward| match greed {
            Greed::Lazy => Instruction::Split(onward, again),
            _ => Instruction::Split(again, onward),
        };
        // Even a body that never runs is kept, since a call may lead into it.
        let copies = if max == UNBOUNDED { min } else { max }.max(1);
        let with_split = body.len() + 1;
        if with_split.saturating_mul(copies as usize).saturating_add(self.out.len()) > MAX_INSTRUCTIONS {
            return Err(invalid("it is too large, with each counted group written out"));
        }
        let length = with_split as Offset;
        for copy in 0..copies {
            match max {
                _ if copy < min => {}
                0 => self.push(Instruction::Jump(length)),
                UNBOUNDED => self.push(split(1, length + 1)),
                _ => self.push(split(1, length * (copies - copy) as Offset)),
            }
            self.out.extend_from_slice(body);
        }
        if max == UNBOUNDED {
            self.push(split(1 - length, 1));
        }
        Ok(())
    }
}
