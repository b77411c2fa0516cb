//! The shape of a function's control flow: the order in which its blocks run, and which of them dominate which.

/// Loops nested deeper than this still run, but their lanes may reconverge late.
const MAX_LOOP_DEPTH: usize = 32;

const UNREACHED: usize = usize::MAX;

/// The nodes that can be reached from node 0, each before those that it leads to except around a cycle. Of two
/// independent nodes, the lower comes first.
pub fn reverse_postorder(successors: &[Vec<usize>]) -> Vec<usize> {
    let mut seen = vec![false; successors.len()];
    let mut order = Vec::new();
    let enter = |node: usize| {
        let mut pending = successors[node].clone();
        pending.sort_unstable();
        (node, pending)
    };
    seen[0] = true;
    let mut stack = vec![enter(0)];
    while let Some((node, pending)) = stack.last_mut() {
        match pending.pop() {
            Some(next) if !std::mem::replace(&mut seen[next], true) => stack.push(enter(next)),
            Some(_) => {}
            None => {
                order.push(*node);
                stack.pop();
            }
        }
    }
    order.reverse();
    order
}

#[derive(Debug, Default)]
pub struct Flow {
    /// Each block's place in an order where the blocks of a loop stay together.
    place: Vec<u32>,
    /// For a loop's header, the place of its last block.
    loop_end: Vec<u32>,
    dominator: Vec<usize>,
}

impl Flow {
    /// Block 0 is the entry.
    pub fn new(successors: &[Vec<usize>]) -> Self {
        let order = reverse_postorder(successors);
        let mut number = vec![UNREACHED; successors.len()];
        let mut predecessors = vec![Vec::new(); successors.len()];
        for (index, &block) in order.iter().enumerate() {
            number[block] = index;
            successors[block].iter().for_each(|&next| predecessors[next].push(block));
        }
        let mut keys = enclosing_loops(&order, &number, &predecessors);
        order.iter().for_each(|&block| keys[block].push(number[block]));
        let mut sorted = order.clone();
        sorted.sort_by(|&a, &b| keys[a].cmp(&keys[b]));

        let (mut place, mut loop_end) = (vec![0; successors.len()], vec![0; successors.len()]);
        for (index, &block) in (0..).zip(&sorted) {
            place[block] = index;
            keys[block].iter().for_each(|&header| loop_end[order[header]] = index);
        }
        Self { place, loop_end, dominator: dominators(&order, &number, &predecessors) }
    }

    pub fn rank(&self, block: usize, op: u32) -> u64 {
        u64::from(self.place[block]) << 32 | u64::from(op)
    }

    /// The rank of lanes that go from one block to another, whose first instruction is `op`. Lanes that go round a
    /// loop wait for the rest of its body, inner loops first.
    pub fn edge_rank(&self, from: usize, to: usize, op: u32) -> u64 {
        if self.place[to] > self.place[from] {
            return self.rank(to, op);
        }
        u64::from(self.loop_end[to]) << 32 | u64::from(u32::MAX - self.place[to])
    }

    /// Whether every way to `block` has passed through all of `earlier`.
    pub fn follows(&self, mut block: usize, earlier: usize) -> bool {
        while block != 0 && self.dominator[block] != UNREACHED {
            block = self.dominator[block];
            if block == earlier {
                return true;
            }
        }
        false
    }
}

/// For each block, the numbers of the headers of the loops around it, outermost first.
fn enclosing_loops(order: &[usize], number: &[usize], predecessors: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut loops: Vec<Vec<usize>> = vec![Vec::new(); number.len()];
    for (index, &header) in order.iter().enumerate() {
        let inside = |block: &&usize| number[**block] >= index;
        let mut pending: Vec<usize> = predecessors[header].iter().filter(inside).copied().collect();
        if !pending.is_empty() {
            loops[header].push(index);
        }
        while let Some(block) = pending.pop() {
            if loops[block].last() != Some(&index) && loops[block].len() < MAX_LOOP_DEPTH {
                loops[block].push(index);
                pending.extend(predecessors[block].iter().filter(inside));
            }
        }
    }
    loops
}

/// Each block's immediate dominator, by the method of Cooper, Harvey and Kennedy.
fn dominators(order: &[usize], number: &[usize], predecessors: &[Vec<usize>]) -> Vec<usize> {
    let mut dominator = vec![UNREACHED; number.len()];
    dominator[0] = 0;
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &block in &order[1..] {
            let known = predecessors[block].iter().copied().filter(|&before| dominator[before] != UNREACHED);
            let common = known.reduce(|mut a, mut b| {
                while a != b {
                    if number[a] > number[b] { a = dominator[a] } else { b = dominator[b] }
                }
                a
            });
            let common = common.unwrap_or(UNREACHED);
            changed |= std::mem::replace(&mut dominator[block], common) != common;
        }
    }
    dominator
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_runs_before_an_exit_that_is_written_ahead_of_its_body() {
        let (header, exit, body, latch) = (1, 2, 3, 4);
        let flow = Flow::new(&[vec![header], vec![exit, body], vec![], vec![header, latch], vec![header]]);
        let again = flow.edge_rank(body, header, 0);
        assert!(flow.rank(latch, 99) < again && again < flow.rank(exit, 0));
        assert_eq!(again, flow.edge_rank(latch, header, 0));
        assert!(flow.follows(exit, header) && !flow.follows(exit, body));
    }
}
