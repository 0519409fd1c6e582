import { createHash } from 'node:crypto';
import { toBytes, type ViewPlan } from '../../../core/src/replicating.js';
import { tagOf, type SchemaSpec } from '../../../data/src/index.js';
import { decodeClone, isCount, isText, VERSION } from './version.js';

interface Stored {
  /** Random. A topic that is made anew under the same name has another, and shares nothing with this one. */
  readonly life: string;
  /** Seals the positions that remote clients get. */
  readonly secret: string;
  readonly spec: SchemaSpec;
  /** Of the definition that it was last set from. Replicas list their own, so that it shows when none has this one. */
  readonly digest: string;
}

export interface StoredSource extends Stored {
  readonly kind: 'source';
  /** Counts the changes to its columns. They are only ever added at the end, or made nullable. */
  readonly revision: number;
}

export interface StoredView extends Stored {
  readonly kind: 'view';
  /** Random. With another, its operators start afresh from its inputs' rows. */
  readonly build: string;
  readonly sql: string;
  /** Any replica can run it from this, and a later planner cannot make its saved state meaningless. */
  readonly plan: ViewPlan;
  /** The plan's inputs, as they were when it was made. */
  readonly inputs: readonly { readonly life: string; readonly spec: SchemaSpec }[];
  readonly bootstrap: boolean;
  readonly maxStateBytes: number;
  /** This build lacks rows that an earlier one had taken in. */
  readonly incomplete: boolean;
  /** When it was found that no replica lists it. */
  readonly unlistedSince?: number;
}

export type StoredTopic = StoredSource | StoredView;

/** The definitions of a stream's topics. */
export interface Manifest {
  readonly topics: ReadonlyMap<string, StoredTopic>;
  /** The streams whose topics have come here. */
  readonly merged: readonly string[];
}

export const NO_MANIFEST: Manifest = { topics: new Map(), merged: [] };

export function encodeManifest({ topics, merged }: Manifest): Uint8Array {
  return toBytes({ v: VERSION, topics, merged });
}

export function isSoundTopic(topic: StoredTopic): boolean {
  const { life, spec } = topic;
  const isWhole = topic.kind === 'view' ? topic.plan.inputs.every(isText) : isCount(topic.revision);
  return isWhole && isText(life) && spec.columns.every(({ name, type }) => isText(name) && isText(type));
}

export function isSoundManifest({ topics, merged }: Manifest): boolean {
  return tagOf(topics) === 'Map' && [...topics.values()].every(isSoundTopic) && merged.every(isText);
}

export function decodeManifest(bytes: Uint8Array): Manifest {
  return decodeClone('a manifest', bytes, isSoundManifest);
}

/** Each comes after those that it reads. */
export function viewsOf({ topics }: Manifest): StoredView[] {
  const views = new Set<StoredView>();
  const visit = (topic: StoredTopic | undefined): void => {
    if (topic?.kind !== 'view' || views.has(topic)) return;
    for (const input of topic.plan.inputs) visit(topics.get(input));
    views.add(topic);
  };
  topics.forEach(visit);
  return [...views];
}

export function hasViews({ topics }: Manifest): boolean {
  for (const { kind } of topics.values()) if (kind === 'view') return true;
  return false;
}

export function digestOf(...facts: unknown[]): string {
  return createHash('sha256').update(JSON.stringify(facts)).digest('hex').slice(0, 14);
}
