import { runInContext } from 'node:vm';
import { TestEnvironment } from 'jest-environment-node';

/** Built-ins that no test replaces. The clocks and timers are left out, since Jest's fake timers do. */
const FIXED =
  `Array ArrayBuffer Atomics BigInt BigInt64Array BigUint64Array Boolean Buffer DataView Error Float32Array
  Float64Array Int16Array Int32Array Int8Array JSON Map Math Number Object Promise Reflect RegExp Set SharedArrayBuffer
  String Symbol Uint16Array Uint32Array Uint8Array WeakMap WeakSet`.split(/\s+/);

/** In Jest's sandbox, each read of a global calls into C++. A constant of the same name is found first, and costs nothing. */
export default class extends TestEnvironment {
  async setup() {
    await super.setup();
    runInContext(`const { ${FIXED.join(', ')} } = globalThis;`, this.getVmContext());
  }
}
