//! The running total of `$sum` and `$avg`, which loses no precision to the order of its terms.

use crate::value::{Decimal, Number};

#[derive(Clone, Default)]
pub struct Sum {
    whole: i128,
    double: f64,
    /// What rounding has taken from `double`.
    lost: f64,
    decimal: Option<Decimal>,
    has_long: bool,
    has_double: bool,
    count: i64,
}

impl Sum {
    #[inline]
    pub fn add(&mut self, number: Number) {
        self.count += 1;
        match number {
            Number::Int32(n) => self.whole += i128::from(n),
            Number::Int64(n) => {
                self.whole += i128::from(n);
                self.has_long = true;
            }
            Number::Double(n) => {
                self.add_double(n);
                self.has_double = true;
            }
            Number::Decimal(n) => self.decimal = Some(self.decimal.unwrap_or(0.into()) + n),
        }
    }

    /// Knuth's two-sum.
    #[inline]
    fn add_double(&mut self, n: f64) {
        let sum = self.double + n;
        if sum.is_finite() {
            let taken = sum - self.double;
            self.lost += (self.double - (sum - taken)) + (n - taken);
        }
        self.double = sum;
    }

    pub fn total(&self) -> Number {
        let whole = i64::try_from(self.whole).ok().filter(|_| !self.has_double);
        let mut all = self.clone();
        all.add_double(self.whole as f64);
        all.add_double((self.whole - self.whole as f64 as i128) as f64);
        match (self.decimal, whole) {
            (Some(decimal), Some(whole)) => Number::Decimal(decimal + whole.into()),
            (Some(decimal), None) => {
                Number::Decimal(decimal + (Decimal::from_f64_exactly(all.double) + Decimal::from_f64_exactly(all.lost)))
            }
            (None, Some(whole)) => Number::integer(whole, !self.has_long),
            (None, None) => Number::Double(all.double + all.lost),
        }
    }

    /// `None` without any term.
    pub fn mean(&self) -> Option<Number> {
        self.total().divided_by(Number::Int64(self.count))
    }
}
