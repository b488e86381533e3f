//! The grammar of `"$(n * n + 1)"`.
//!
//! Text that does not follow the grammar is no mistake, since it was plain text before there was arithmetic. An
//! expression is a flat list, so that only its brackets, which are limited, take room on the stack.

use winnow::ascii::{digit1, multispace0};
use winnow::combinator::{alt, delimited, opt, preceded, repeat, separated};
use winnow::error::EmptyError;
use winnow::token::{one_of, take_while};
use winnow::{Parser, Result};

use crate::scenario::limits::NESTING;

/// One item of an expression in postfix order. An operation follows its operands.
#[derive(Clone, Copy, Debug)]
pub enum Token<'a> {
    /// Digits, with or without a fraction and an exponent.
    Number(&'a str),
    Name(&'a str),
    Unary(Unary),
    Binary(Binary),
}

#[derive(Clone, Copy, Debug)]
pub enum Unary {
    Negate,
    Ceil,
    Floor,
}

#[derive(Clone, Copy, Debug)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Min,
    Max,
}

/// Arithmetic that has been parsed.
pub struct Expression<'a> {
    /// All of it, from the dollar sign on.
    pub text: &'a str,
    pub tokens: Vec<Token<'a>>,
}

impl<'a> Expression<'a> {
    /// `None` unless the whole text is `$(…)`, follows the grammar, and has only names that are known.
    pub fn parse(text: &'a str, is_known: impl Fn(&str) -> bool) -> Option<Self> {
        let inside = text.strip_prefix("$(")?.strip_suffix(')')?;
        if depth(text) > NESTING {
            return None;
        }
        let expression = Self { text, tokens: sum.parse(inside).ok()? };
        let knows_all = expression.names().all(is_known);
        knows_all.then_some(expression)
    }

    /// The parameters that it uses.
    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        self.tokens.iter().filter_map(|token| if let Token::Name(name) = token { Some(*name) } else { None })
    }
}

/// Whether any arithmetic in a file's `text` uses the parameter `name`.
pub fn arithmetic_uses(text: &str, name: &str) -> bool {
    let mut strings = text.split(['"', '\'']).filter_map(|string| Expression::parse(string.trim(), |_| true));
    strings.any(|expression| expression.names().any(|used| used == name))
}

/// The most brackets that are open at once.
fn depth(text: &str) -> usize {
    let mut open = 0_usize;
    let mut most = 0;
    for character in text.chars() {
        match character {
            '(' => open += 1,
            ')' => open = open.saturating_sub(1),
            _ => {}
        }
        most = most.max(open);
    }
    most
}

type Parsed<'a> = Result<Vec<Token<'a>>, EmptyError>;

fn sum<'a>(input: &mut &'a str) -> Parsed<'a> {
    chain(input, product, alt(('+'.value(Binary::Add), '-'.value(Binary::Subtract))))
}

fn product<'a>(input: &mut &'a str) -> Parsed<'a> {
    chain(input, signed, alt(('*'.value(Binary::Multiply), '/'.value(Binary::Divide), '%'.value(Binary::Remainder))))
}

/// Operands with an operator between each two, taken from left to right.
fn chain<'a>(
    input: &mut &'a str,
    operand: fn(&mut &'a str) -> Parsed<'a>,
    mut operator: impl Parser<&'a str, Binary, EmptyError>,
) -> Parsed<'a> {
    let mut tokens = operand(input)?;
    while let Some(operator) = opt(operator.by_ref()).parse_next(input)? {
        tokens.extend(operand(input)?);
        tokens.push(Token::Binary(operator));
    }
    Ok(tokens)
}

/// An operand with any signs before it, and the spaces around it.
fn signed<'a>(input: &mut &'a str) -> Parsed<'a> {
    let signs: Vec<_> = repeat(0.., preceded(multispace0, one_of(['+', '-']))).parse_next(input)?;
    let operand = alt((number, call, name, delimited('(', sum, ')')));
    let mut tokens = delimited(multispace0, operand, multispace0).parse_next(input)?;
    tokens.extend(signs.into_iter().filter(|sign: &char| *sign == '-').map(|_| Token::Unary(Unary::Negate)));
    Ok(tokens)
}

fn number<'a>(input: &mut &'a str) -> Parsed<'a> {
    let digits = || (digit1, repeat::<_, _, (), _, _>(0.., ('_', digit1)));
    let exponent = (one_of(['e', 'E']), opt(one_of(['+', '-'])), digit1);
    (digits(), opt(('.', digits())), opt(exponent)).take().map(|text| vec![Token::Number(text)]).parse_next(input)
}

fn word<'a>(input: &mut &'a str) -> Result<&'a str, EmptyError> {
    take_while(1.., |character: char| character.is_alphanumeric() || character == '_').parse_next(input)
}

fn name<'a>(input: &mut &'a str) -> Parsed<'a> {
    Ok(vec![Token::Name(word(input)?)])
}

fn call<'a>(input: &mut &'a str) -> Parsed<'a> {
    let function = word(input)?;
    let arguments: Vec<_> = delimited((multispace0, '('), separated(1.., sum, ','), ')').parse_next(input)?;
    let (operation, times) = match (function, arguments.len()) {
        ("ceil", 1) => (Token::Unary(Unary::Ceil), 1),
        ("floor", 1) => (Token::Unary(Unary::Floor), 1),
        ("min", count @ 2..) => (Token::Binary(Binary::Min), count - 1),
        ("max", count @ 2..) => (Token::Binary(Binary::Max), count - 1),
        _ => return Err(EmptyError),
    };
    Ok(arguments.into_iter().flatten().chain(std::iter::repeat_n(operation, times)).collect())
}
