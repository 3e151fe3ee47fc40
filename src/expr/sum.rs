//! Running totals and moments. A total rounds exactly as the server's does, given the same terms in the same order.

use crate::value::{Decimal, Number};

#[derive(Clone, Default)]
pub struct Sum {
    whole: i128,
    /// Of all terms but decimals.
    double: f64,
    /// What rounding has taken from `double`, to go in with the next term.
    lost: f64,
    /// The same without that care, which turns infinities into NaN.
    plain: f64,
    decimal: Option<Decimal>,
    has_long: bool,
    has_double: bool,
    count: i64,
}

impl Sum {
    #[inline(always)]
    pub fn add(&mut self, number: Number) {
        self.count += 1;
        match number {
            Number::Int32(n) => {
                self.whole += i128::from(n);
                self.add_double(n.into());
            }
            Number::Int64(n) => {
                // A double holds each half exactly.
                let low = n % (1 << 32);
                self.add_double(low as f64);
                self.add_double((n - low) as f64);
                self.whole += i128::from(n);
                self.has_long = true;
            }
            Number::Double(n) => {
                self.add_double(n);
                self.has_double = true;
            }
            Number::Decimal(n) => self.add_decimal(n),
        }
    }

    #[inline(never)]
    fn add_decimal(&mut self, n: Decimal) {
        self.decimal = Some(self.decimal.unwrap_or(0.into()) + n);
    }

    pub fn merge(&mut self, other: &Sum) {
        let plain = self.plain + other.plain;
        self.add_double(other.lost);
        self.add_double(other.double);
        self.plain = plain;
        self.whole += other.whole;
        self.decimal = self.decimal.zip(other.decimal).map(|(a, b)| a + b).or(self.decimal).or(other.decimal);
        self.has_long |= other.has_long;
        self.has_double |= other.has_double;
        self.count += other.count;
    }

    /// Dekker's two-sum with what was lost before, then Knuth's with the total.
    #[inline]
    fn add_double(&mut self, n: f64) {
        let term = n + self.lost;
        let sum = self.double + term;
        let kept = sum - term;
        self.lost = (self.lost - (term - n)) + ((self.double - kept) + (term - (sum - kept)));
        self.double = sum;
        self.plain += n;
    }

    pub fn total(&self) -> Number {
        let whole = i64::try_from(self.whole).ok().filter(|_| !self.has_double);
        let (double, lost) = if self.double.is_finite() { (self.double, self.lost) } else { (self.plain, 0.0) };
        match (self.decimal, whole) {
            (Some(decimal), Some(whole)) => Number::Decimal(decimal + whole.into()),
            (Some(decimal), None) => {
                Number::Decimal(decimal + (Decimal::from_f64_exactly(double) + Decimal::from_f64_exactly(lost)))
            }
            (None, Some(whole)) => Number::integer(whole, !self.has_long),
            (None, None) => Number::Double(double),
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
