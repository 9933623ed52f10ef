import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import { createNodeResolver, importX } from 'eslint-plugin-import-x';
import reactHooks from 'eslint-plugin-react-hooks';
import globals from 'globals';
import typescript from 'typescript-eslint';

// The folders of src/. Each may import only those after it.
const LAYERS = [
  'cli',
  'server',
  'api',
  'reload',
  'retention',
  'calls',
  'events',
  'admin',
  'seals',
  'rules',
  'metering',
  'identity',
  'upstreams',
  'tasks',
  'catalog',
  'wire',
  'contract',
  'platform',
];

const IN_BROWSER = 'src/contract also runs in the browser, so it cannot use Node or Nest.';

const zones = [
  ...LAYERS.map((layer, index) => ({
    target: `src/${layer}`,
    from: 'src',
    except: LAYERS.slice(index),
    message: `Imports point down this list: ${LAYERS.join(', ')}.`,
  })),
  {
    target: 'src/contract',
    from: 'src/platform',
    message: IN_BROWSER,
  },
  {
    target: ['console/src', 'portal/src'],
    from: 'src',
    except: ['contract'],
    message: 'The console and the portal may import only src/contract.',
  },
];

export default defineConfig(
  { ignores: ['dist', 'src/platform/database/generated'] },
  js.configs.recommended,
  typescript.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    rules: {
      '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true }],
    },
  },
  {
    files: ['src/**/*.ts', '{console,portal}/src/**/*.{ts,tsx}'],
    extends: [typescript.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    plugins: { 'import-x': importX },
    settings: {
      'import-x/extensions': ['.ts', '.tsx'],
      'import-x/ignore': ['node_modules', '/generated/'],
      'import-x/resolver-next': [
        createNodeResolver({
          extensions: ['.ts', '.tsx', '.js'],
          extensionAlias: { '.js': ['.ts', '.js'] },
        }),
      ],
    },
    rules: {
      'import-x/no-restricted-paths': ['error', { basePath: import.meta.dirname, zones }],
      'import-x/no-cycle': ['error', { includeTypes: true, ignoreExternal: true }],
    },
  },
  {
    files: ['src/contract/**'],
    rules: {
      'import-x/no-nodejs-modules': 'error',
      'no-restricted-imports': [
        'error',
        { patterns: [{ group: ['@nestjs/*'], message: IN_BROWSER }] },
      ],
      'no-restricted-globals': [
        'error',
        ...['Buffer', 'process'].map((name) => ({ name, message: IN_BROWSER })),
      ],
    },
  },
  {
    files: ['{console,portal}/src/**/*.{ts,tsx}'],
    extends: [reactHooks.configs.flat.recommended],
    languageOptions: { globals: globals.browser },
    rules: {
      'no-restricted-imports': [
        'error',
        {
          name: '@mantine/core',
          importNames: ['Select', 'MultiSelect'],
          message: 'It drops text that was typed and not picked. Use NativeSelect or ChoicesInput.',
        },
      ],
    },
  },
  { files: ['test/**'], languageOptions: { globals: globals.jest } },
);
