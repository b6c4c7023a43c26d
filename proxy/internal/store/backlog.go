package store

import (
	"slices"
	"sync"
	"sync/atomic"
)

// backlogSize is the most commands that are kept for a Redis that is away.
const backlogSize = 10_000

// backlog holds the commands that must reach Redis and have not, in their order.
type backlog struct {
	size atomic.Int32

	mu    sync.Mutex
	debts []debt
	names map[string]bool
	// amends makes up for dropped commands, in one group.
	amends func(Group) *Command
	// amendsOwed is whether every group's amends are among the debts.
	amendsOwed bool
}

type debt struct {
	group   Group
	command *Command
}

// OnOverflow sets the insisting command that is sent to every group in place of the commands that did not fit in the backlog.
func (s *Store) OnOverflow(amends func(Group) *Command) {
	s.backlog.mu.Lock()
	defer s.backlog.mu.Unlock()
	s.backlog.amends = amends
}

func (s *Store) owe(group Group, command *Command) {
	b := &s.backlog
	b.mu.Lock()
	switch {
	case len(b.debts) < backlogSize:
		b.addLocked(group, command)
	case b.amends != nil && !b.amendsOwed && !b.names[command.debt]:
		b.amendsOwed = true
		for g := range Group(s.Groups()) {
			b.addLocked(g, b.amends(g))
		}
	}
	b.mu.Unlock()
	s.nodeOf(group).quick.nudge()
}

func (b *backlog) addLocked(group Group, command *Command) {
	if b.names[command.debt] {
		return
	}
	if b.names == nil {
		b.names = map[string]bool{}
	}
	b.names[command.debt] = true
	b.debts = append(b.debts, debt{group, command.again()})
	b.size.Store(int32(len(b.debts)))
}

// take removes and returns the debts of the groups that the node has.
func (b *backlog) take(n *node) (taken []debt) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.debts = slices.DeleteFunc(b.debts, func(d debt) bool {
		if n.store.nodeOf(d.group) != n {
			return false
		}
		delete(b.names, d.command.debt)
		taken = append(taken, d)
		return true
	})
	b.amendsOwed = b.amendsOwed && len(taken) == 0
	b.size.Store(int32(len(b.debts)))
	return taken
}

func (b *backlog) putBack(debts []debt) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, d := range debts {
		b.addLocked(d.group, d.command)
	}
}

// catchUp sends what is owed to the node, and returns the outage that stopped it, if any.
func (n *node) catchUp() error {
	s := n.store
	if s.backlog.size.Load() == 0 {
		return nil
	}
	for debts := s.backlog.take(n); len(debts) > 0; {
		commands := make([]*Command, min(len(debts), quickRoundSize))
		for i := range commands {
			commands[i] = debts[i].command
		}
		n.execute(commands)
		if err := s.outage(commands); err != nil {
			s.backlog.putBack(debts)
			return err
		}
		// These are left when their slot is on the move.
		s.backlog.putBack(slices.DeleteFunc(slices.Clone(debts[:len(commands)]), func(d debt) bool { return !d.command.Unanswered() }))
		debts = debts[len(commands):]
	}
	return nil
}
