import '@mantine/core/styles.layer.css';
import '@mantine/charts/styles.layer.css';
import '@mantine/notifications/styles.layer.css';
import './styles.css';
import { MantineProvider } from '@mantine/core';
import { Notifications } from '@mantine/notifications';
import { StrictMode } from 'react';
import { createRoot } from 'react-dom/client';
import { RouterProvider } from 'react-router/dom';
import { ZoneProvider } from './time';
import { ShownOnce } from './keys/shown-once';
import { createRouter } from './router';
import { takeSignInFromAddress } from './session/token';
import { cssVariables, theme } from './theme';

// This must run before the router reads the address. A sign-in link opened in this tab changes only
// the fragment, which fires popstate without a page load.
takeSignInFromAddress();
window.addEventListener('popstate', takeSignInFromAddress);
// A page restored from the back/forward cache may show a task that has been erased since.
window.addEventListener('pageshow', ({ persisted }) => persisted && location.reload());

const styleNonce = document.querySelector<HTMLElement>('meta[name=style-nonce]')?.nonce ?? '';

createRoot(document.getElementById('root')!).render(
  <StrictMode>
    <MantineProvider
      theme={theme}
      cssVariablesResolver={cssVariables}
      defaultColorScheme="auto"
      getStyleNonce={() => styleNonce}
    >
      <Notifications />
      <ZoneProvider>
        <RouterProvider router={createRouter()} />
        <ShownOnce />
      </ZoneProvider>
    </MantineProvider>
  </StrictMode>,
);
