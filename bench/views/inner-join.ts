import { join, type IStreamBuilder } from '@tanstack/db-ivm';

/** db-ivm's inner join, typed as never padding with null. */
export function innerJoin<Key, Left, Right>(
  left: IStreamBuilder<[Key, Left]>,
  right: IStreamBuilder<[Key, Right]>,
): IStreamBuilder<[Key, [Left, Right]]> {
  return left.pipe(join(right as IStreamBuilder<never>)) as IStreamBuilder<[Key, [Left, Right]]>;
}
