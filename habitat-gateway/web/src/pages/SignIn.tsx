import { useState } from "preact/hooks";
import { signInByToken } from "../session";
import { Field, Form, Problem } from "../ui/forms";

export function SignIn({ problem }: { problem: string | undefined }) {
  const [token, setToken] = useState("");
  return (
    <main class="sign-in card stack">
      <h1 class="brand">
        <img src="/web/icon.svg" alt="" />
        Sign in to Habitat
      </h1>
      <Problem text={problem} />
      <p>Run this in your project's folder. It opens the console, signed in for 12 hours.</p>
      <pre class="output">anima console</pre>
      <details>
        <summary>Use a token instead</summary>
        <Form submit="Sign in" onSubmit={() => signInByToken(token.trim())}>
          <Field
            label="Token"
            hint="From `anima token create --name console --subject-id 1`. It is kept in this tab only."
            value={token}
            onInput={setToken}
            isSecret
            isRequired
          />
        </Form>
      </details>
    </main>
  );
}
