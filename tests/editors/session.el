;;; A user's session in dap-mode, for test_emacs.py  -*- lexical-binding: t -*-
;; Arguments: the configuration, the program, the kernel's file and a line in it.

(setq backtrace-on-error-noninteractive nil)
(package-initialize)

(defun await (condition)
  (while (not (funcall condition))
    (accept-process-output nil 0.05)))

(defvar frames 0)
(add-hook 'dap-stack-frame-changed-hook
          (lambda (session) (when (dap--debug-session-active-frame session) (cl-incf frames))))

(defmacro moving (&rest body)
  "Run BODY, and print the place that dap-mode then shows."
  `(let ((before frames))
     ,@body
     (await (lambda () (> frames before)))
     (let ((frame (dap--debug-session-active-frame (dap--cur-session))))
       (princ (format "at %s:%s\n" (gethash "name" (gethash "source" frame)) (gethash "line" frame))))))

(defmacro answering (&rest body)
  "Run BODY, and print the window that it fills."
  `(progn
     (when (get-buffer "*Lanescope*") (kill-buffer "*Lanescope*"))
     ,@body
     (await (lambda () (get-buffer "*Lanescope*")))
     (princ (with-current-buffer "*Lanescope*" (concat (buffer-string) "\n")))))

(pcase-let ((`(,configuration ,program ,source ,line) command-line-args-left))
  (load configuration nil t)
  (dap-mode 1)
  (find-file source)
  (forward-line (1- (string-to-number line)))
  (dap-breakpoint-add)
  (moving (lanescope-debug program ""))
  (answering (moving (lanescope-command "/focus 37")))
  (answering (lanescope-lanes "id element result"))
  (moving (call-interactively #'dap-next))
  (answering (lanescope-command "result * 1000"))
  (dap-breakpoint-delete-all)
  (let ((session (dap--cur-session)))
    (call-interactively #'dap-continue)
    (await (lambda () (not (dap--session-running session))))
    (princ (with-current-buffer (dap--debug-session-output-buffer session) (buffer-string))))
  (kill-emacs 0))
