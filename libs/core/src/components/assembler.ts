import {
  preview,
  RingsideError,
  Schema,
  sourceSpec,
  Stager,
  topicName,
  type SourceDefinition,
} from '../../../data/src/index.js';
import { isConnector, sourcesOf, type AnyConnector, type DescribeContext } from '../connectors/connector.js';
import { compileMatcher, definitionOf } from '../connectors/context.js';
import type { BootstrapProvider } from '../connectors/bootstrap-provider.js';
import type { Feeders } from '../connectors/feeders.js';
import { DEFINITION_RULES, type Class, type Feature } from '../module-options.js';
import { ReactionEntry, type ReactionServices } from '../reactions/reaction-entry.js';
import { isReaction, type AnyReaction } from '../reactions/reaction.js';
import { overriding, policyOf } from './restart.js';

/** The boot, or every later change of the managers, waits for a `describe()`. */
const DESCRIBE_TIMEOUT = 60_000;

/** One module's connectors, bootstrap providers and reactions, with an instance for each class. */
export interface Parts {
  readonly feature: Feature;
  readonly connectors: readonly AnyConnector[];
  readonly providers: readonly BootstrapProvider[];
  readonly reactions: readonly AnyReaction[];
}

/** Turns what modules and managers list into components. */
export class Assembler {
  readonly reactions = new Map<string, ReactionEntry>();
  /** Finds the app's instance of a class. */
  instanceOf: (type: Class<unknown>) => unknown = () => undefined;

  constructor(
    private readonly root: Feature,
    private readonly feeders: Feeders,
    private readonly services: ReactionServices,
  ) {}

  partsOf(feature: Feature): Parts {
    const instance = <T>(given: T | Class<T>, fits: (value: unknown) => boolean, needs: string): T => {
      if (typeof given !== 'function') return given;
      const found = this.instanceOf(given as Class<T>);
      if (fits(found)) return found as T;
      const reason = found ? `needs ${needs}` : 'must be a singleton in the `providers` of some module';
      throw new RingsideError('INVALID_OPTION', `${feature.owner}: class ${given.name} ${reason}.`);
    };
    return {
      feature,
      connectors: feature.connectors.map((each) => instance(each, isConnector, '`sources` and `run()`')),
      providers: feature.bootstrap.map((each) => instance(each, isConnector, '`sources` and `run()`')),
      reactions: feature.reactions.map((each) => instance(each, isReaction, '`topics` and `handle()`')),
    };
  }

  /** The sources that its connectors and providers define. */
  async describe({ feature, connectors, providers }: Parts): Promise<SourceDefinition[]> {
    const definitions: SourceDefinition[] = [];
    for (const part of [...connectors, ...providers]) {
      if (!part.describe) continue;
      const described = DEFINITION_RULES.sources(
        await this.inTime(feature, part, part.describe(this.describeContext(feature, definitions))),
        (reason) => {
          throw new RingsideError(
            'INVALID_DEFINITION',
            `${feature.owner}: what a connector's describe() gives ${reason}`,
          );
        },
      );
      definitions.push(...described);
    }
    return definitions;
  }

  addFeeders({ feature: { owner, restart }, connectors, providers }: Parts): void {
    const inherited = overriding(this.root.restart, restart);
    for (const provider of providers) this.feeders.addProvider(provider, owner, inherited);
    for (const connector of connectors) this.feeders.addConnector(connector, owner, inherited);
  }

  addReactions({ feature: { owner, restart }, reactions }: Parts): ReactionEntry[] {
    return reactions.map((reaction) => {
      const type = reaction.constructor as Class<unknown> | undefined;
      const topics = [reaction.topics].flat().map((topic) => topicName(topic, `${owner}, a reaction`));
      const name = reaction.name ?? (type && type.name !== 'Object' ? type.name : topics.join('.'));
      if (typeof name !== 'string' || !/^[\w.-]{1,200}$/.test(name))
        throw new RingsideError(
          'INVALID_OPTION',
          `${owner}: a reaction's name is 1 to 200 letters, digits, "_", "." or "-", not ${preview(name)}.`,
        );
      if (this.reactions.has(name))
        throw new RingsideError(
          'INVALID_DEFINITION',
          `${owner}: there is already a reaction "${name}". Give each a \`name\` of its own.`,
          { reaction: name },
        );
      const policy = policyOf(`Reaction "${name}"`, overriding(this.root.restart, restart), reaction.restart);
      const entry = new ReactionEntry(name, reaction, policy, this.services);
      this.reactions.set(name, entry);
      this.services.events.emit(entry, { type: 'added' });
      return entry;
    });
  }

  reactionTo(topic: string): string | undefined {
    const found = [...this.reactions.values()].find(({ inputs }) =>
      inputs.some(({ name }) => name === topic),
    );
    return found && `reaction "${found.name}"`;
  }

  /** Rejects if the answer is overdue, or the app closes first. */
  private async inTime<T>({ owner }: Feature, part: AnyConnector, answer: T | Promise<T>): Promise<T> {
    const { registry, events } = this.services;
    const undos: (() => void)[] = [];
    const cut = new Promise<never>((_, reject) => {
      const overdue = (): void => {
        const name =
          part.name ??
          sourcesOf(part)
            .map((source) => topicName(source, owner))
            .join(', ');
        const reason = `the describe() of "${name}" has not answered in ${DESCRIBE_TIMEOUT / 1000} s.`;
        reject(new RingsideError('TIMEOUT', `${owner}: ${reason}`));
      };
      const complete = (): void => reject(new RingsideError('CLOSED', `${owner}: the app has closed.`));
      undos.push(registry.scheduler.clock.after(DESCRIBE_TIMEOUT, overdue));
      undos.push(events.observe({ next: () => undefined, complete }));
    });
    try {
      return await Promise.race([answer, cut]);
    } finally {
      for (const undo of undos) undo();
    }
  }

  private describeContext(
    { owner, sources }: Feature,
    described: readonly SourceDefinition[],
  ): DescribeContext {
    const { catalog } = this.services;
    return {
      definitionOf(source) {
        if (typeof source !== 'string') return source;
        const entry = catalog.get(source);
        const listed = [...sources, ...described].find(({ name }) => name === source);
        return listed ?? (entry?.kind === 'source' ? definitionOf(entry.topic.schema) : undefined);
      },
      matcher: async ({ name, columns, key, watermark }, filter) =>
        compileMatcher(owner, new Stager(new Schema(sourceSpec(name, { columns, key, watermark }))), filter),
    };
  }
}
