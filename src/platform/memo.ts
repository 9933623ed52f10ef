/** Memoizes the last call only, for a function that gets the same value many times in a row. */
export function rememberingLast<Value, Result>(compute: (value: Value) => Result) {
  let last: { value: Value; result: Result } | undefined;
  return (value: Value): Result => {
    if (!last || last.value !== value) last = { value, result: compute(value) };
    return last.result;
  };
}

/** Memoizes `derive` by its argument, for as long as that object lives. */
export function perObject<K extends object, T>(derive: (key: K) => T): (key: K) => T {
  const derived = new WeakMap<K, T>();
  return (key) => {
    if (!derived.has(key)) derived.set(key, derive(key));
    return derived.get(key) as T;
  };
}
