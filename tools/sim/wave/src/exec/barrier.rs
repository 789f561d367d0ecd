//! A barrier that waves poll.

#[derive(Default)]
pub struct Barrier {
    pub members: usize,
    arrived: usize,
    generation: u64,
}

impl Barrier {
    pub fn new(members: usize) -> Self {
        Self {
            members,
            ..Self::default()
        }
    }

    /// Gives the wave its ticket, and says whether it is the first.
    pub fn signal(&mut self, ticket: &mut Option<u64>) -> bool {
        let first = self.arrived == 0;
        *ticket = Some(self.generation);
        self.arrived += 1;
        self.release_if_complete();
        first
    }

    /// Takes the ticket if its generation has been released.
    pub fn pass(&self, ticket: &mut Option<u64>) -> bool {
        ticket.take_if(|generation| *generation != self.generation);
        ticket.is_none()
    }

    pub fn signal_once_and_pass(&mut self, ticket: &mut Option<u64>) -> bool {
        if ticket.is_none() {
            self.signal(ticket);
        }
        self.pass(ticket)
    }

    /// Takes back an arrival, and its ticket, unless its generation has been released.
    pub fn withdraw(&mut self, ticket: &mut Option<u64>) {
        let waiting = ticket.take_if(|generation| *generation == self.generation);
        self.arrived -= usize::from(waiting.is_some());
    }

    /// Waves that have ended are not waited for.
    pub fn leave(&mut self, ticket: Option<u64>) {
        self.members -= 1;
        self.arrived -= usize::from(ticket == Some(self.generation));
        self.release_if_complete();
    }

    fn release_if_complete(&mut self) {
        if self.arrived >= self.members {
            self.arrived = 0;
            self.generation += 1;
        }
    }
}
