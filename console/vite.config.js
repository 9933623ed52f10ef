import react from '@vitejs/plugin-react';
import { defineConfig } from 'vite';
import { ENDPOINTS } from '../src/contract/schemas/routes/index.ts';

export default defineConfig({
  plugins: [react()],
  // Copied in as data, as importing the routes would bundle every schema, and zod.
  define: { ADMIN_ENDPOINTS: JSON.stringify(ENDPOINTS) },
  build: {
    outDir: '../dist/console',
    emptyOutDir: true,
    // The Content-Security-Policy allows no data: URLs.
    assetsInlineLimit: 0,
    // One bundle, so that a tab left open across an upgrade never asks for a file that has gone.
    chunkSizeWarningLimit: 1500,
    reportCompressedSize: false,
    license: { fileName: 'licenses.md' },
    rolldownOptions: { experimental: { lazyBarrel: true } },
  },
});
