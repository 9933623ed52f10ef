// Loaded into every thread. Notes the path of each fsync in the file SPY_LOG, and fails it
// while the file SPY_BREAK exists.
const fs = process.getBuiltinModule('node:fs');

const { openSync, fsyncSync } = fs;
const paths = new Map();

fs.openSync = (path, ...rest) => {
  const descriptor = openSync(path, ...rest);
  paths.set(descriptor, path);
  return descriptor;
};

fs.fsyncSync = (descriptor) => {
  if (fs.existsSync(process.env.SPY_BREAK)) {
    throw Object.assign(new Error('The disk is broken'), { code: 'EIO' });
  }
  fsyncSync(descriptor);
  fs.appendFileSync(process.env.SPY_LOG, `${paths.get(descriptor)}\n`);
};

process.getBuiltinModule('node:module').syncBuiltinESMExports();
