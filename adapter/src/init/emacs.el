;;; Lanescope for dap-mode  -*- lexical-binding: t -*-
;; Load this from your init file.  `M-x lanescope-debug' starts a program.

(require 'dap-mode)
;; dap-mode keeps its exception filters here.
(require 'dap-ui)

(dap-register-debug-provider
 "lanescope"
 (lambda (configuration)
   (dap--put-if-absent configuration :dap-server-path '("@EXECUTABLE@" "dap"))
   (dap--put-if-absent configuration :cwd (expand-file-name default-directory))
   (dap--put-if-absent configuration :name "Lanescope")
   (when (equal (plist-get configuration :request) "launch")
     (dap--put-if-absent configuration :program (expand-file-name (read-file-name "Program: " nil nil t))))
   configuration))

(dap-register-debug-template "Lanescope: launch a program" (list :type "lanescope" :request "launch"))

(defun lanescope-debug (program arguments)
  "Debug PROGRAM with ARGUMENTS, a string that is split as a shell would."
  (interactive "fProgram: \nsArguments: ")
  (dap-debug (list :type "lanescope" :request "launch" :program (expand-file-name program) :args arguments)))

(defun lanescope-command (command)
  "Run the console COMMAND, such as /waves or /focus 37, and show its answer."
  (interactive (list (read-string "Lanescope: " "/")))
  (let* ((session (dap--cur-active-session-or-die))
         (frame (dap--debug-session-active-frame session)))
    (dap--send-message
     (dap--make-request "evaluate"
                        `(:expression ,command :context "repl" ,@(and frame (list :frameId (gethash "id" frame)))))
     (lambda (response)
       (with-current-buffer (get-buffer-create "*Lanescope*")
         (special-mode)
         (let ((inhibit-read-only t))
           (erase-buffer)
           (insert (if (gethash "success" response)
                       (gethash "result" (gethash "body" response))
                     (gethash "message" response))))
         (display-buffer (current-buffer))))
     session)))

(defun lanescope-lanes (expressions)
  "Show a table of EXPRESSIONS over the lanes of the focused wave."
  (interactive "sExpressions: ")
  (lanescope-command (concat "/lanes " expressions)))

;; The `stopped' event that comes with this one already refreshes dap-mode.
(cl-defmethod dap-handle-event ((_event (eql lanescope/focusChanged)) _session _body))
