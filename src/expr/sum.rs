//! Running totals and moments that lose no precision to the order of their terms.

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

    pub fn merge(&mut self, other: &Sum) {
        self.add_double(other.double);
        self.whole += other.whole;
        self.lost += other.lost;
        self.decimal = self.decimal.zip(other.decimal).map(|(a, b)| a + b).or(self.decimal).or(other.decimal);
        self.has_long |= other.has_long;
        self.has_double |= other.has_double;
        self.count += other.count;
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

/// A covariance by Welford's method. That of a series with itself is its variance.
#[derive(Clone, Default)]
pub struct Moments {
    is_sample: bool,
    takes_root: bool,
    count: f64,
    means: (f64, f64),
    products: f64,
}

impl Moments {
    pub fn new(is_sample: bool, takes_root: bool) -> Moments {
        Moments { is_sample, takes_root, ..Moments::default() }
    }

    pub fn add(&mut self, x: f64, y: f64) {
        self.merge(&Moments { count: 1.0, means: (x, y), ..Moments::default() });
    }

    pub fn merge(&mut self, other: &Moments) {
        if other.count > 0.0 {
            let (dx, dy) = (other.means.0 - self.means.0, other.means.1 - self.means.1);
            let share = other.count / (self.count + other.count);
            self.products += other.products + dx * self.count * share * dy;
            self.means = (self.means.0 + dx * share, self.means.1 + dy * share);
            self.count += other.count;
        }
    }

    pub fn is_deviation_of_one(&self) -> bool {
        self.takes_root && !self.is_sample && self.count == 1.0
    }

    pub fn result(&self) -> Option<f64> {
        let degrees = Some(self.count - f64::from(self.is_sample)).filter(|&degrees| degrees > 0.0)?;
        let covariance = if (self.means.0 + self.means.1).is_finite() { self.products / degrees } else { f64::NAN };
        Some(if self.takes_root { covariance.sqrt() } else { covariance })
    }
}
