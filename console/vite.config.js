import react from '@vitejs/plugin-react';
import { defineConfig } from 'vite';

export default defineConfig({
  plugins: [react()],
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
