import type { Entry, JoinGroup } from '../../../core/src/replicating.js';
import { RingsideError } from '../../../data/src/index.js';
import type { Context } from '../context.js';
import type { Presence } from '../presence.js';
import type { Mirror } from '../reading/mirror.js';
import type { SpaceState } from '../store/store.js';
import { Member } from './member.js';

/** The subscribers of this replica that have a `group`. */
export class Groups {
  /** With the name of each that is a decorated method or a reaction. */
  private readonly members = new Map<Member, string | undefined>();
  private isRetired = false;

  constructor(
    private readonly directory: Presence<SpaceState>,
    private readonly mirrorOf: (entry: Entry) => Mirror | undefined,
    private readonly context: Context,
  ) {}

  /** Gives a test of whether the groups that run here have had what the topics have now. It throws for one that is stuck. */
  settling(): () => boolean {
    let tests = Array.from(this.members.keys(), (member) => member.settling());
    return () => (tests = tests.filter((isSettled) => !isSettled())).length === 0;
  }

  readonly join: JoinGroup = (subscriber, { owner, options, inputs: planned }, offsets, isHandler) => {
    const { directory, mirrorOf, members, context } = this;
    const group = options.group as string;
    const inputs = planned.map(({ topic, from }, n) => ({
      entry: context.catalog.find(topic.name, owner),
      from,
      offset: offsets[n],
    }));
    const name = Member.nameOf(group, inputs);
    for (const [other, handler] of isHandler ? members : []) {
      if (handler !== undefined && other.name === name && !other.hasEnded) {
        const message = `${owner}: ${handler} has group "${group}" on the same topics, so only one of the two would ever run. Give each a group of its own.`;
        throw new RingsideError('INVALID_HANDLER', message, { group });
      }
    }
    const onGone = (gone: Member): void => void members.delete(gone);
    const member = new Member(
      { group, subscriber, inputs, isFlowing: !isHandler, directory, mirrorOf, onGone },
      context,
    );
    members.set(member, isHandler ? owner : undefined);
    if (this.isRetired) void member.retire();
    return member;
  };

  review(): void {
    for (const member of this.members.keys()) member.review();
  }

  async known(): Promise<void> {
    await Promise.all(Array.from(this.members.keys(), async ({ establishing }) => establishing));
  }

  async retire(): Promise<void> {
    this.isRetired = true;
    await Promise.all(Array.from(this.members.keys(), (member) => member.retire()));
  }
}
