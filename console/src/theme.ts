import { createTheme, type CSSVariablesResolver } from '@mantine/core';

export const theme = createTheme({
  primaryColor: 'indigo',
  primaryShade: { light: 7, dark: 7 },
  defaultRadius: 'md',
  respectReducedMotion: true,
  cursorType: 'pointer',
  fontFamily: 'system-ui, -apple-system, "Segoe UI", Roboto, "Noto Sans", sans-serif',
  headings: {
    fontWeight: '650',
    sizes: {
      h1: { fontSize: '1.5rem' },
      h2: { fontSize: '1rem' },
      h3: { fontSize: '0.875rem' },
    },
  },
  colors: {
    // prettier-ignore
    dark: [
      '#e3e6ec', '#c3c8d2', '#a0a7b5', '#737b8b', '#363c49',
      '#2b303b', '#232730', '#1b1e26', '#14161c', '#0f1115',
    ],
  },
  components: {
    Anchor: { defaultProps: { inherit: true } },
    Paper: { defaultProps: { withBorder: true } },
    Table: { defaultProps: { verticalSpacing: 'xs', horizontalSpacing: 'md', layout: 'fixed' } },
    Modal: {
      defaultProps: {
        // Mantine's scroll lock adds a style element that the CSP blocks, so styles.css locks
        // scrolling.
        lockScroll: false,
        closeOnClickOutside: false,
        padding: 'lg',
        closeButtonProps: { 'aria-label': 'Close' },
      },
    },
    Notification: { defaultProps: { closeButtonProps: { 'aria-label': 'Dismiss' } } },
  },
});

/** Mantine's secondary colours are too faint for WCAG AA. */
export const cssVariables: CSSVariablesResolver = ({ colors }) => ({
  variables: {},
  light: {
    '--mantine-color-text': '#1c2230',
    '--mantine-color-dimmed': '#5b6474',
    '--mantine-color-anchor': colors.indigo[8],
    '--mantine-color-error': colors.red[9],
    '--page-background': '#f6f7f9',
    '--inset-background': '#f6f7f9',
  },
  dark: {
    '--mantine-color-dimmed': colors.dark[2],
    '--mantine-color-anchor': colors.indigo[3],
    '--mantine-color-error': colors.red[4],
    '--page-background': colors.dark[8],
    '--inset-background': colors.dark[6],
  },
});
