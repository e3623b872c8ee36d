//! The secrets that fit a description. Each is as likely as any other, so the entropy is exact.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use rand::Rng;
use rand::distr::{Distribution, Uniform};

pub type Characters = BTreeSet<char>;

/// Below this share of acceptable draws, making a secret would take too many tries.
const LEAST_ACCEPTED: f64 = 1e-4;

#[derive(Clone, Copy)]
pub enum Size {
    Length(usize),
    /// The shortest length that has this much entropy.
    Bits(f64),
}

pub struct Recipe {
    /// The choices for each place in turn, repeated up to the length.
    places: Vec<Vec<char>>,
    /// A draw that lacks one of these is thrown away whole, since mending it would be biased.
    required: Vec<Characters>,
    length: usize,
}

impl Recipe {
    /// Characters from any of the sets.
    pub fn any_of(sets: &[Characters], size: Size) -> Result<Self> {
        Self::sized(vec![union(sets)?], Vec::new(), size)
    }

    /// The same, with at least one from each set.
    pub fn each_of(sets: &[Characters], size: Size) -> Result<Self> {
        ensure!(!sets.iter().any(Characters::is_empty), "--exclude leaves one of the sets empty");
        Self::sized(vec![union(sets)?], sets.to_vec(), size)
    }

    /// A character from each of `places` in turn. A place with one choice is a separator.
    pub fn cycle(places: &[&str], size: Size) -> Result<Self> {
        Self::sized(places.iter().map(|place| place.chars().collect()).collect(), Vec::new(), size)
    }

    fn sized(places: Vec<Vec<char>>, required: Vec<Characters>, size: Size) -> Result<Self> {
        let mut recipe = Self { places, required, length: 1 };
        match size {
            Size::Length(length) => recipe.length = length,
            Size::Bits(bits) => {
                while recipe.accepted_share() < LEAST_ACCEPTED || recipe.bits() < bits {
                    recipe.length += 1;
                }
            }
        }
        ensure!(
            recipe.accepted_share() >= LEAST_ACCEPTED,
            "a length of {} is too short to have a character from each set",
            recipe.length
        );
        Ok(recipe)
    }

    pub fn bits(&self) -> f64 {
        let drawn: f64 = (0..self.length).map(|at| (self.choices(at).len() as f64).log2()).sum();
        // Rounding in the sum must not turn 256 bits into 255.
        drawn + self.accepted_share().log2() + 1e-9
    }

    pub fn draw(&self, random: &mut impl Rng) -> String {
        loop {
            let secret: String =
                (0..self.length).map(|at| pick(self.choices(at), random)).collect();
            if self.required.iter().all(|set| secret.chars().any(|it| set.contains(&it))) {
                return secret;
            }
        }
    }

    fn choices(&self, at: usize) -> &[char] {
        let place = &self.places[at % self.places.len()];
        let ends_in_separator = place.len() == 1 && at + 1 == self.length;
        if ends_in_separator { &self.places[0] } else { place }
    }

    /// The share of draws that have every required set, by inclusion and exclusion.
    fn accepted_share(&self) -> f64 {
        let share_lacking = |chosen: u32| {
            let sets = self.required.iter().enumerate().filter(|(at, _)| chosen >> at & 1 == 1);
            let lacked: Characters = sets.flat_map(|(_, set)| set).copied().collect();
            (1.0 - lacked.len() as f64 / self.places[0].len() as f64).powf(self.length as f64)
        };
        let sign = |chosen: u32| if chosen.count_ones().is_multiple_of(2) { 1.0 } else { -1.0 };
        (0..1 << self.required.len()).map(|chosen| sign(chosen) * share_lacking(chosen)).sum()
    }
}

/// `Uniform` rejects the draws that would be biased, which `random_range` does not promise.
fn pick(choices: &[char], random: &mut impl Rng) -> char {
    choices[Uniform::new(0, choices.len()).expect("no place is empty").sample(random)]
}

fn union(sets: &[Characters]) -> Result<Vec<char>> {
    let all: Characters = sets.iter().flatten().copied().collect();
    ensure!(all.len() >= 2, "a secret needs at least two different characters to choose from");
    Ok(all.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::random::SystemRandom;

    fn sets(texts: &[&str]) -> Vec<Characters> {
        texts.iter().map(|text| text.chars().collect()).collect()
    }

    #[test]
    fn every_secret_is_as_likely_as_the_entropy_says() {
        const EACH: usize = 1000;
        for (recipe, possible) in [
            (Recipe::any_of(&sets(&["aaab", "bé"]), Size::Length(2)), 9),
            (Recipe::each_of(&sets(&["ab", "1"]), Size::Length(3)), 27 - 8 - 1),
            (Recipe::each_of(&sets(&["ab", "bc"]), Size::Length(2)), 9 - 1 - 1),
            (Recipe::cycle(&["bdf", "ao", "-"], Size::Length(3)), 3 * 2 * 3),
            (Recipe::cycle(&["bdf", "ao", "-"], Size::Length(4)), 3 * 2 * 3),
        ] {
            let (recipe, mut random) = (recipe.unwrap(), SystemRandom::default());
            assert!((recipe.bits().exp2() - possible as f64).abs() < 1e-6);
            let mut seen = BTreeMap::<String, usize>::new();
            for _ in 0..possible * EACH {
                *seen.entry(recipe.draw(&mut random)).or_default() += 1;
            }
            assert_eq!(seen.len(), possible);
            // Eight standard deviations.
            assert!(seen.values().all(|count| count.abs_diff(EACH) < 250), "{seen:?}");
        }
    }

    #[test]
    fn a_smaller_set_gets_a_longer_secret() {
        for (set, length) in [("01", 128), ("0123456789", 39), ("0123456789abcdef", 32)] {
            assert_eq!(Recipe::any_of(&sets(&[set]), Size::Bits(128.0)).unwrap().length, length);
        }
    }
}
