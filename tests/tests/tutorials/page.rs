//! The commands on a page.
//!
//! Only `console` blocks are run. A command begins with `$ `, and goes on after a backslash or to the end of a
//! `<<EOF` document. The lines up to the next command are its output. A word after `console` says how the block's
//! last command ends; the others must succeed.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Succeeds,
    /// `console exit-1`
    ExitsWith1,
    /// `console keeps-running`: the reader leaves it in a terminal of its own.
    KeepsRunning,
}

#[derive(Debug)]
pub struct Step {
    pub line: usize,
    pub command: String,
    pub output: String,
    pub ending: Ending,
}

impl Step {
    /// Whether it changes nothing, so that it can be repeated until the cluster has caught up.
    pub fn only_looks(&self) -> bool {
        let verbs = [" get ", " plan", " rollout status ", " rollout history ", " shoot backups ", " shoot describe "];
        verbs.iter().any(|verb| self.command.contains(verb))
    }

    fn is_unfinished(&self) -> bool {
        self.command.ends_with('\\') || (self.command.contains("<<EOF") && !self.command.ends_with("\nEOF"))
    }
}

pub fn steps(page: &str) -> Vec<Step> {
    let (mut steps, mut lines) = (Vec::new(), page.lines().zip(1..));
    while let Some((text, start)) = lines.next() {
        let ending = match text.trim_start().strip_prefix("```console") {
            None => continue,
            Some("") => Ending::Succeeds,
            Some(" exit-1") => Ending::ExitsWith1,
            Some(" keeps-running") => Ending::KeepsRunning,
            Some(other) => panic!("line {start}: unknown word{other}"),
        };
        let mut block = Vec::<Step>::new();
        for (text, line) in lines.by_ref().take_while(|(text, _)| *text != "```") {
            match (block.last_mut(), text.strip_prefix("$ ")) {
                (Some(step), _) if step.is_unfinished() => step.command += &format!("\n{text}"),
                (_, Some(command)) => {
                    block.push(Step { line, command: command.into(), output: String::new(), ending: Ending::Succeeds });
                }
                (Some(step), None) => step.output += &format!("{text}\n"),
                (None, None) => panic!("line {line}: output without a command"),
            }
        }
        block.last_mut().expect("a block has a command").ending = ending;
        steps.append(&mut block);
    }
    steps
}
