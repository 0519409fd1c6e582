import { defineSource, type RowOf } from 'nestjs-ringside/core';

// Every topic, views included, has a `lane`, which is what filters choose by.
const entry = { id: 'int', lane: 'int', branch: 'int', ref: 'int', amount: 'int', note: 'text' } as const;
const event = { n: 'int', lane: 'int', at: 'timestamp', amount: 'int', note: 'text' } as const;

/** The app writes these two. */
export const accounts = defineSource('accounts', { columns: entry, key: ['id'] });
export const clicks = defineSource('clicks', { columns: event, watermark: { column: 'at', delay: 0 } });

/** A worker writes each of these. */
export const devices = defineSource('devices', { columns: entry, key: ['id'] });
export const readings = defineSource('readings', { columns: event });

export type Entry = RowOf<typeof accounts>;
export type Event = RowOf<typeof clicks>;
export type Row = Readonly<Record<string, unknown>>;

export const TABLES: readonly string[] = [accounts.name, devices.name];
export const STREAMS: readonly string[] = [clicks.name, readings.name];
