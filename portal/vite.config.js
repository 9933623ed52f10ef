import { defineConfig } from 'vite';

// The gateway puts portal.js and portal.css into its pages itself, so there is no index.html.
export default defineConfig({
  build: {
    outDir: '../dist/portal',
    emptyOutDir: true,
    lib: {
      entry: 'src/main.tsx',
      name: 'portal',
      formats: ['iife'],
      fileName: () => 'portal.js',
      cssFileName: 'portal',
    },
    reportCompressedSize: false,
    license: { fileName: 'licenses.md' },
  },
});
