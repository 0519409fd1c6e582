// A view's state as bytes, in V8's structured-clone format. Node's own subclasses would give typed arrays that share
// one unaligned buffer, where operators expect each to have its own.
import { Deserializer, Serializer } from 'node:v8';

export function toBytes(value: unknown): Uint8Array {
  const serializer = new Serializer();
  serializer.writeHeader();
  serializer.writeValue(value);
  return serializer.releaseBuffer();
}

export function fromBytes(bytes: Uint8Array): unknown {
  const deserializer = new Deserializer(bytes);
  deserializer.readHeader();
  return deserializer.readValue();
}
