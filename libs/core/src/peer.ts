import { RingsideError } from '../../data/src/index.js';
import requirePackage from './require-package.cjs';

/** Loads an optional package, or says what to install. `owner` is the call that needs it. */
export function loadPeer<Package>(owner: string, name: string, install = name): Package {
  try {
    return requirePackage(name) as Package;
  } catch (cause) {
    const { code, message } = cause as Error & { code?: string };
    if (code !== 'MODULE_NOT_FOUND' || !message.includes(`'${name}'`)) throw cause;
    throw new RingsideError('MISSING_PACKAGE', `${owner} needs a package. Run \`npm install ${install}\`.`, {
      package: install,
    });
  }
}
