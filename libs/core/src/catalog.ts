import { RingsideError, suggest, topicName, type TopicDefinition } from '../../data/src/index.js';
import type { Entry } from './entry.js';
import type { SinkEntry } from './sinks/sink-entry.js';
import type { SourceEntry } from './source-entry.js';
import type { ViewEntry } from './views/view-entry.js';

/** The topics of one app, by name. Each comes after those that it reads. */
export class Catalog {
  private readonly entries = new Map<string, Entry>();

  get all(): Entry[] {
    return [...this.entries.values()];
  }

  get sources(): SourceEntry[] {
    return this.all.filter(({ kind }) => kind === 'source') as SourceEntry[];
  }

  get views(): ViewEntry[] {
    return this.all.filter(({ kind }) => kind === 'view') as ViewEntry[];
  }

  get sinks(): SinkEntry[] {
    return this.all.filter(({ kind }) => kind === 'sink') as SinkEntry[];
  }

  has(name: string): boolean {
    return this.entries.has(name);
  }

  get(name: string): Entry | undefined {
    return this.entries.get(name);
  }

  add(entry: Entry): void {
    this.entries.set(entry.name, entry);
  }

  remove(entry: Entry): void {
    this.entries.delete(entry.name);
  }

  /** `owner` starts the message if there is no such topic. */
  find(reference: unknown, owner: string): Entry {
    const name = topicName(reference, owner);
    const entry = this.entries.get(name);
    if (!entry) {
      throw new RingsideError(
        'UNKNOWN_TOPIC',
        `${owner}: unknown topic "${name}". ${suggest(name, [...this.entries.keys()])} ` +
          'A topic must be listed in `sources`, `views` or `sql` of forRoot() or forFeature(), or made by execute().',
        { topic: name },
      );
    }
    if (typeof reference === 'string' || entry.matches(reference as TopicDefinition)) return entry;
    const { kind } = reference as TopicDefinition;
    const difference =
      kind !== entry.kind
        ? `as a ${entry.kind}`
        : `with ${kind === 'source' ? 'other columns or another key or watermark' : 'another query or other options'}`;
    throw new RingsideError(
      'INVALID_DEFINITION',
      `${owner}: ${kind} "${name}" is already defined ${difference}.`,
      {
        [kind]: name,
      },
    );
  }

  /** For one who wants to write. */
  findSource(reference: unknown, owner: string): SourceEntry {
    const entry = this.find(reference, owner);
    if (entry.kind === 'source') return entry as SourceEntry;
    const message = `${owner}: "${entry.name}" is a ${entry.kind}, and only a source can be written to.`;
    throw new RingsideError('READ_ONLY', message, { topic: entry.name });
  }
}
