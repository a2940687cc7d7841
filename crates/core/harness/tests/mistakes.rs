//! Rows with mistakes, which must not compile. Each ends with a part of the message that must point
//! at it.

extern crate pmucheck_harness as harness;
use harness::prelude::*;

#[pmu_case]
#[test_case(1 => Accepted)]
#[test_case(2, Accepted)] // this row has no `=>`
fn no_arrow(_number: u64) -> Result<Answer> {
    Ok(Accepted)
}

#[pmu_case]
#[test_case(1 Accepted)] // `=>` before the right result
fn no_separator(_number: u64) -> Result<Answer> {
    Ok(Accepted)
}

#[pmu_case]
#[test_case(1, 2 => Accepted)] // takes 1 from each row, but this row has 2
fn one_input_too_many(_number: u64) -> Result<Answer> {
    Ok(Accepted)
}

#[pmu_case]
#[test_case(1 => Accepted)]
#[test_case(2 => EINVAL)] // expected `Expect<Answer>`, found `Expect<Errno>`
#[test_case(3 => Accepted.since("ibs-group", true))] // this row expects a `bool`
#[test_case("four" => Accepted)] // expected `u64`, found `&str`
fn wrong_types(_number: u64) -> Result<Answer> {
    Ok(Accepted)
}
