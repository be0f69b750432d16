//! How many pools are in each state, so that most questions about a large fleet need no scan of its pools.

use super::{Need, Standing};

#[derive(Default)]
pub(super) struct Counts {
    pub selected: usize,
    pub with_work: usize,
    pub with_task: usize,
    pub to_inspect: usize,
    pub refused: usize,
    pub overridden: usize,
    pub suspect: usize,
    /// Suspects whose Pods have not been read since they changed.
    pub undiagnosed: usize,
}

impl Counts {
    /// Every change to a field that is counted must go through here.
    pub fn set(&mut self, standing: &mut Standing, new: Standing) {
        let old = std::mem::replace(standing, new);
        let update = |count: &mut usize, has: fn(&Standing) -> bool| {
            *count = *count + usize::from(has(&new)) - usize::from(has(&old));
        };
        update(&mut self.selected, |it| it.is_selected);
        update(&mut self.with_work, Standing::has_work);
        update(&mut self.with_task, |it| it.task.is_some());
        update(&mut self.to_inspect, |it| it.need == Need::Inspect);
        update(&mut self.refused, |it| it.is_refused);
        update(&mut self.overridden, |it| it.is_overridden);
        update(&mut self.suspect, |it| it.is_selected && it.is_suspect);
        update(&mut self.undiagnosed, |it| it.is_selected && it.is_suspect && it.diagnosed == 0);
    }
}
