import { createTransformer } from '@swc/jest';

const compile = {
  swcrc: false,
  module: { type: 'commonjs' },
  jsc: {
    target: 'es2023',
    parser: { syntax: 'typescript', decorators: true },
    transform: { legacyDecorator: true, decoratorMetadata: true, useDefineForClassFields: true },
  },
};
const swc = createTransformer(compile);

/** Compiles our files, and those of dependencies that may be ES modules or import one. */
export default {
  getCacheKey: swc.getCacheKey,
  process(source, path, options) {
    const isCommonJs = path.includes('/node_modules/') && !/\b(import|export)\b/.test(source);
    return isCommonJs ? { code: source } : swc.process(source, path, options);
  },
};
