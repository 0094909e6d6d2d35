//! Each round does every way once, in a shuffled order, so that all meet the same machine.

use std::time::Instant;

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;

/// One way's measurements, in ascending order.
pub struct Samples(Vec<f64>);

impl Samples {
    pub fn percentile(&self, share: usize) -> f64 {
        self.0[(self.0.len() * share).div_ceil(100).max(1) - 1]
    }

    pub fn median(&self) -> f64 {
        self.percentile(50)
    }
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

pub fn interleave<Way>(
    ways: &[Way],
    warm_up: usize,
    rounds: usize,
    mut measure: impl FnMut(&Way) -> f64,
) -> Vec<Samples> {
    let (mut order, mut random) = (Vec::from_iter(0..ways.len()), StdRng::seed_from_u64(1));
    let mut samples = vec![Vec::new(); ways.len()];
    for round in 0..warm_up + rounds {
        order.shuffle(&mut random);
        for &way in &order {
            let sample = measure(&ways[way]);
            samples[way].extend((round >= warm_up).then_some(sample));
        }
    }
    samples.iter_mut().for_each(|samples| samples.sort_by(f64::total_cmp));
    samples.into_iter().map(Samples).collect()
}
