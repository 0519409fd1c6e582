import type { BootstrapProvider } from '../../../core/src/public.js';
import { parseOptions, type SourceRef } from '../../../data/src/index.js';
import { callOfOne } from '../../../core/src/connectors/feeder-options.js';
import { schemaOf } from '../source-schema.js';
import { FileRows } from './file-rows.js';
import { OpenFile } from './open-file.js';
import { FILE_RULES, fileSettings, type FileOptions } from './options.js';

/** Starts a source with the rows of a CSV, JSON, JSON Lines or Arrow file. */
export function fileBootstrap(source: SourceRef, options: FileOptions): BootstrapProvider {
  const owner = callOfOne('fileBootstrap', source);
  const settings = fileSettings(owner, parseOptions(owner, options, FILE_RULES));
  return {
    name: settings.name,
    restart: settings.restart,
    sources: [source],
    async run({ definitions, load, signal }) {
      const file = await OpenFile.open(settings, signal);
      try {
        const rows = new FileRows(file, schemaOf(definitions[0]));
        // Arrow's values have one meaning each, and a failed attempt is taken back.
        if (settings.format !== 'arrow') await rows.check();
        for await (const batch of rows.batches()) await rows.write(batch, (each) => load(source, each));
      } finally {
        await file.close();
      }
    },
  };
}
