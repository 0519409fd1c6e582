import { Module, type INestApplicationContext } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Ringside, RingsideError, RingsideModule, SubscriptionService } from 'nestjs-ringside';
import { blame, sqlAtFault } from './config/blame.js';
import { optionsOf, type Components, type Part } from './config/components.js';
import type { Config } from './config/config.js';
import { choices, isMapping, type Field } from './config/field.js';

@Module({})
class RehearsalModule {}

const COMMENT_OR_TEXT = /("[^"]*")|--.*|\/\*[^]*?\*\/|'[^']*'/g;
const CREATED =
  /\bcreate\s+(?:source|sink|(?:materialized\s+)?view)\s+(?:if\s+not\s+exists\s+)?(?:"([^"]+)"|(\w+))/gi;

/** For a script that cannot be run, or not yet. */
function namesCreatedBy(script: string): string[] {
  const code = script.replace(COMMENT_OR_TEXT, '$1 ');
  return [...code.matchAll(CREATED)].map(([, quoted, plain]) => quoted ?? plain.toLowerCase());
}

function topicsOf(app: INestApplicationContext): string[] {
  const { sources, views, sinks } = app.get(Ringside).status();
  return [...sources, ...views, ...sinks].map(({ name }) => name);
}

const NO_PARTS = { connectors: [], bootstrap: [], reactions: [], topics: new Map() };

/** Boots the file's topics with stand-ins for all that would reach outside the process. */
export class Rehearsal {
  /** Topics whose columns only a connector knows, and those built on them. */
  private readonly unknown = new Set<string>();
  private components: Components;
  private readonly unchecked: string[] = [];

  constructor(private readonly config: Config) {
    this.components = config.components;
  }

  /** Throws what is wrong, and gives what it could not check. */
  async run(): Promise<string[]> {
    this.findDescribedSources();
    // The topics go first, so that a statement that fails is not reported as a topic that is missing.
    const bare = await this.boot(() => ({ ...this.components, ...NO_PARTS }));
    const made = topicsOf(bare);
    await bare.close();
    this.checkNames([...made, ...this.unknown]);
    const app = await this.boot(() => this.standIns());
    try {
      checkExposed(this.config, app, this.unknown);
    } finally {
      await app.close();
    }
    return this.unchecked;
  }

  private findDescribedSources(): void {
    const { sources, views, sql, connectors, bootstrap, reactions } = this.components;
    const defined = [
      ...[...sources, ...views].flatMap(({ made }) => (typeof made === 'string' ? [] : made.name)),
      ...sql.flatMap(({ made }) => namesCreatedBy(made)),
    ];
    const feeders = [...connectors, ...bootstrap];
    for (const { topics: fed } of feeders.filter(({ made }) => 'describe' in made))
      for (const name of fed) if (!defined.includes(name.text())) this.unknown.add(name.text());
    const all = [...defined, ...this.unknown];
    for (const { field, made } of sources)
      if (typeof made === 'string' && !all.includes(made))
        field.fail(`Source "${made}" needs "columns", or a connector that knows them.`);

    for (const { field, type } of [...feeders, ...reactions])
      if (type !== 'log' && type !== 'none')
        this.unchecked.push(`${field.label} (${type}), beyond its options`);
    for (const name of this.unknown)
      this.unchecked.push(`the columns of "${name}", which are read at the start`);
  }

  private checkNames(all: readonly string[]): void {
    const { connectors, bootstrap, reactions, topics } = this.components;
    for (const name of [...connectors, ...bootstrap, ...reactions].flatMap((part) => part.topics))
      requireTopic(name, all);
    for (const [name, { field }] of topics)
      if (!all.includes(name)) field.fail(`Unknown topic "${name}". ${choices(name, all)}`, 'key');
    for (const name of this.config.ingest?.field.at('sources').list() ?? []) {
      const owner = connectors.find(
        ({ made, topics: fed }) => made.exclusive && fed.some((each) => each.text() === name.text()),
      );
      if (owner) name.fail(`Only its ${owner.type} connector can write to source "${name.text()}".`);
    }
  }

  private async boot(choose: () => Components): Promise<INestApplicationContext> {
    for (;;) {
      const components = choose();
      const imports = [RingsideModule.forRoot({ ...optionsOf(components), workers: 0 })];
      try {
        const options = { logger: false, abortOnError: false } as const;
        return await NestFactory.createApplicationContext({ module: RehearsalModule, imports }, options);
      } catch (error) {
        if (!(error instanceof RingsideError)) throw error;
        if (this.setAside(error)) continue;
        blame(error, components);
        this.config.root.blame(error);
      }
    }
  }

  /** Leaves out a view or a script that reads a topic whose columns are not known. Its syntax has been checked by then. */
  private setAside(error: RingsideError): boolean {
    const { views, sql } = this.components;
    const wanted = /(?:unknown topic|no source or view) "([^"]+)"/i.exec(error.message)?.[1].toLowerCase();
    const read = [...this.unknown].find((name) => name.toLowerCase() === wanted);
    const fault = sqlAtFault(error, this.components);
    if (!fault || read === undefined) return false;
    const view = views.find((each) => each === fault.listed);
    for (const name of view ? [view.made.name] : namesCreatedBy(fault.field.text())) this.unknown.add(name);
    this.unchecked.push(`${fault.field.label}, beyond its syntax, since it reads "${read}"`);
    const isOther = (each: unknown): boolean => each !== fault.listed;
    this.components = { ...this.components, views: views.filter(isOther), sql: sql.filter(isOther) };
    return true;
  }

  private standIns(): Components {
    const { connectors, bootstrap, reactions, topics } = this.components;
    const isKnown = (name: Field): boolean => !this.unknown.has(name.text());
    const idle = <Feeder extends Part<'connectors' | 'bootstrap'>>(part: Feeder) => {
      const { name, restart, exclusive } = part.made as Part<'connectors'>['made'];
      const sources = part.topics.filter(isKnown).map((each) => each.text());
      return sources.length > 0 ? { ...part, made: { name, restart, exclusive, sources, run() {} } } : [];
    };
    return {
      ...this.components,
      topics: new Map([...topics].filter(([name]) => !this.unknown.has(name))),
      connectors: connectors.flatMap(idle),
      bootstrap: bootstrap.flatMap(idle),
      reactions: reactions.flatMap((part) => {
        const { name, topics, options, restart } = part.made;
        return part.topics.every(isKnown)
          ? { ...part, made: { name, topics, options, restart, handle() {} } }
          : [];
      }),
    };
  }
}

function requireTopic(name: Field, known: readonly string[], what = 'topic'): void {
  if (!known.includes(name.text()))
    name.fail(`Unknown ${what} "${name.text()}". ${choices(name.text(), known)}`);
}

/** Checks what `ingest` and `clients` say of each topic, but for those in `skipped`. */
export function checkExposed(
  { clients, ingest }: Config,
  app: INestApplicationContext,
  skipped: ReadonlySet<string> = new Set(),
): void {
  const sources = app
    .get(Ringside)
    .status()
    .sources.map(({ name }) => name);
  for (const name of ingest?.field.at('sources').list() ?? [])
    requireTopic(name, [...sources, ...skipped], 'source');

  for (const [name, { field, made }] of clients?.topics ?? []) {
    requireTopic(isMapping(field.value) ? field.at('name') : field, [...topicsOf(app), ...skipped]);
    if (skipped.has(name)) continue;
    const filters = [
      ...(made.where === undefined ? [] : [{ field: field.at('where'), where: made.where }]),
      ...field
        .at('columns')
        .list()
        .map((column) => ({ field: column, where: { [column.text()]: null } })),
    ];
    for (const { field, where } of filters) {
      try {
        app.get(SubscriptionService).subscribe(name, { where }).cancel();
      } catch (error) {
        field.fail((error as Error).message.replace(/^subscribe\(.*?\): /, '').split('\n')[0]);
      }
    }
  }
}
